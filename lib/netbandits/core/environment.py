"""The base classes of environments and their episodes. Regret is computed here."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netbandits.core.policy import NEVER, Policy
from netbandits.jit.arrays import Arrays, Floats, Record, allocate_padded, allocate_record
from netbandits.jit.state_types import mark_trusted

_LOG_BUFFER_ROWS = 2**16  # that compiled code writes before Python collects them


class Environment:
    """A random problem, which gives feedback and knows the optimum."""

    #: What a policy chooses here; see `Policy.action_type`.
    action_type: ClassVar[str]
    #: 1 where more is better, -1 where the values are costs.
    sign: int = 1

    def check(self, policy: Any, horizon: int) -> None:
        """Raise if `policy` cannot be run here for `horizon` slots."""
        if isinstance(policy, Policy) and policy.action_type != self.action_type:
            raise TypeError(
                f"{type(policy).__name__} chooses {policy.action_type}, but {self!r} needs "
                f"{self.action_type}"
            )

    def start_learner(self, policy: Any, **options: Any) -> Any:
        """Call ``policy.start`` with what a policy may know of this problem."""
        raise NotImplementedError

    def start_episode(self, seed: int, policy: Any = None, **recording_options: Any) -> Episode:
        """Return a new episode for `policy`. The options are `log` and `checkpoints`."""
        raise NotImplementedError

    def is_native(self, policy: Any) -> bool:
        """Return whether a run of `policy` is all machine code, so that threads run in parallel."""
        return False

    def count_log_rows(self) -> int:
        """Return about how many rows a slot adds to the log."""
        return 1


@mark_trusted
class MetricsAccumulator(NamedTuple):
    """Cumulative reward and switch count of one episode, and its log."""

    scalars: Record
    checkpoints: Floats  # (checkpoints + 1, 4): t, and the reward, switches and genie up to t
    log: Floats  # (rows, 4), the slot first; no rows unless a log was requested

    def add_slot(self, reward: float, action_id: float, genie_reward: float) -> None:
        """Add a slot's expected `reward`, and `genie_reward` if that cannot be computed later."""
        totals = self.scalars[0]
        term = reward - totals.compensation  # Kahan summation, which stays exact over 1e12 slots
        total = totals.reward + term
        totals.compensation, totals.reward = (total - totals.reward) - term, total
        totals.switches += (action_id != totals.action_id) & (totals.t > 0)
        totals.t, totals.action_id = totals.t + 1, action_id
        totals.genie_reward += genie_reward
        if totals.t == self.checkpoints[totals.checkpoint_count, 0]:
            row = self.checkpoints[totals.checkpoint_count]
            row[1], row[2], row[3] = totals.reward, totals.switches, totals.genie_reward
            totals.checkpoint_count += 1

    def add_log_row(self, first: float, second: float, third: float) -> None:
        """Log the values of the columns that follow `t`, for the slot just added."""
        totals = self.scalars[0]
        row = self.log[totals.log_row_count]
        row[0], row[1], row[2], row[3] = totals.t, first, second, third
        totals.log_row_count += 1


class Episode:
    """One sample path of an environment.

    Attributes
    ----------
    compiled
        A state with two methods. ``write_context(learner, row)`` gives a `LearnerState` the slot's
        context. ``write_feedback(requests, row)`` plays the chosen action and writes its feedback.
    """

    #: The log's columns, with their types.
    columns: ClassVar[dict[str, type]]
    #: Whether the next slots' contexts are known before this slot is played.
    is_open_loop = True
    compiled: Any

    def __init__(
        self, env: Environment, max_rows: int = 1, log: bool = False, checkpoints: ArrayLike = ()
    ) -> None:
        totals = allocate_record(
            t=0,
            reward=0.0,
            switches=0,
            genie_reward=0.0,
            compensation=0.0,
            action_id=0.0,
            checkpoint_count=0,
            log_row_count=0,
        )
        checkpoint_rows = allocate_padded((np.size(checkpoints) + 1, 4))
        checkpoint_rows[:-1, 0] = checkpoints
        log_rows = allocate_padded((max(_LOG_BUFFER_ROWS, max_rows) if log else 0, 4))
        self.metrics = MetricsAccumulator(totals, checkpoint_rows, log_rows)
        self._env: Any = env
        self._max_rows = max_rows  # that one slot can add to the log
        self._log_chunks: list[Floats] = []

    @property
    def t(self) -> int:
        """The number of slots played."""
        return int(self.metrics.scalars[0].t)

    def get_observation(self) -> tuple[Any, ...]:
        """Return the arguments of the next `ask`."""
        return ()

    def step(self, action: Any) -> Any:
        """Play one slot with the result of `ask`, and return the argument of `tell`."""
        raise NotImplementedError

    def summary(self) -> dict[str, float]:
        """Return a few numbers about the run so far; `simulate` lists them in ``results.runs``."""
        return {}

    def prepare_batch(self) -> int:
        """Prepare `compiled` for more slots, and return how many it can play: at least one."""
        log, totals = self.metrics.log, self.metrics.scalars[0]
        if not len(log):
            return NEVER
        if len(log) - totals.log_row_count < self._max_rows:
            self._log_chunks.append(log[: totals.log_row_count].copy())
            totals.log_row_count = 0
        return int(len(log) - totals.log_row_count) // self._max_rows

    def compute_regret_benchmarks(self, t: Floats, genie_reward: Floats) -> Arrays:
        """Return what each column of regret is measured against, after each number of slots `t`."""
        return {"regret": genie_reward, "dynamic_regret": genie_reward}

    def compute_measures(self, at_checkpoints: bool = False) -> Arrays:
        """Return the columns of `Results.curves`, now or at each checkpoint that was reached.

        Regret is the benchmark's cumulative reward less the policy's, or the reverse for costs.
        """
        totals = self.metrics.scalars[0]
        rows = self.metrics.checkpoints[: totals.checkpoint_count]
        t, reward, switches, genie_reward = np.array(
            rows if at_checkpoints else [totals.item()[:4]]
        ).T
        benchmarks = self.compute_regret_benchmarks(t, genie_reward)
        regrets = {name: self._env.sign * (best - reward) for name, best in benchmarks.items()}
        return regrets | {"reward": reward, "switches": switches}

    def get_log(self) -> pd.DataFrame:
        """Return the action and the feedback of every slot so far."""
        if not len(self.metrics.log):
            raise ValueError("no log was kept; pass log=True")
        latest = self.metrics.log[: self.metrics.scalars[0].log_row_count]
        rows = np.concatenate([*self._log_chunks, latest])
        columns = enumerate(self.columns.items())
        return pd.DataFrame({name: rows[:, i].astype(dtype) for i, (name, dtype) in columns})
