"""An episode whose slots are drawn in advance, a block at a time."""

from netbandits.core.environment import Episode

BLOCK_SLOTS = 4096  # fixed, so that a sample path does not depend on how it is played


class BlockEpisode(Episode):
    """A subclass supplies `_draw_block`, which fills `compiled` with the next block of slots."""

    #: The number of slots drawn so far.
    drawn_count = 0

    def prepare_batch(self) -> int:
        if self.t == self.drawn_count:
            self._draw_block()
            self.drawn_count += BLOCK_SLOTS
        return min(self.drawn_count - self.t, super().prepare_batch())

    def _draw_block(self) -> None:
        raise NotImplementedError
