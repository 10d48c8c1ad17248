"""Let Ctrl-C stop a long compiled loop promptly, at a point where all state is consistent."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

_BATCH_SECONDS = 0.05
_BATCH_GROWTH = 4


def iter_batch_sizes(total: int, size: int) -> Iterator[int]:
    """Split `total` into batches. They grow from `size` until the caller needs 50 ms for one."""
    while total:
        start_time, batch_size = time.perf_counter(), min(size, total)
        yield batch_size
        total -= batch_size
        size *= _BATCH_GROWTH if time.perf_counter() - start_time < _BATCH_SECONDS else 1


@contextlib.contextmanager
def defer_interrupt() -> Iterator[None]:
    """Deliver Ctrl-C at the end of the block. A second one is delivered at once."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # Python raises no KeyboardInterrupt here
        return
    # The first Ctrl-C only puts the original handler back, which also records that it came.
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, handler))
    try:
        yield
    finally:
        was_interrupted = signal.signal(signal.SIGINT, handler) is handler
    if was_interrupted:
        signal.raise_signal(signal.SIGINT)
