"""The default rate learner: its policy, its initial state, and how that state is saved."""

from dataclasses import dataclass

import numpy as np

from netbandits.core.state_dict import add_prefix, copy_arrays
from netbandits.extensions.steps_and_slopes.ensemble import Ensemble
from netbandits.extensions.steps_and_slopes.outages import create_outage_detector
from netbandits.extensions.steps_and_slopes.refits import refit_from_buffer, refit_if_due
from netbandits.extensions.steps_and_slopes.replay_buffer import create_replay_buffer
from netbandits.extensions.steps_and_slopes.scaler import create_scaler
from netbandits.extensions.steps_and_slopes.slopes import create_slope_model
from netbandits.extensions.steps_and_slopes.steps import create_step_model
from netbandits.jit.arrays import Arrays, Floats, allocate_record
from netbandits.jit.random_stream import RandomStream
from netbandits.jit.state_types import mark_trusted
from netbandits.papers.tariq2019.policy import Policy

_FIT_PREFIX = "fit2."  # of the keys whose arrays can be refitted from the others


@mark_trusted
class StepsAndSlopesState(Ensemble):
    """An `Ensemble` that can be saved and loaded. Loading may need `refits`, which imports it."""

    def get_state_dict(self) -> Arrays:
        """Return the live arrays that a snapshot keeps."""
        fitted = {
            "fitted_at": self.scalars["fit_slot"],
            "credit": self.scalars["tracker_advantage"],
            "led": self.scalars["log_ratio_at_fit"],
            "scaled_at": self.scalars["rescale_slot"],
            "alarms": self.scalars["alarm_count_at_fit"],
            "in_vain": self.scalars["failed_searches"],
            "skipped": self.scalars["skipped_searches"],
            "tries": self.play_counts,
            "outages": self.outages.statistics,
            **add_prefix(self.steps.get_state_dict(), "steps."),
            **add_prefix(self.slopes.get_state_dict(), "slopes."),
        }
        return {
            **self.buffer.get_state_dict(),
            **self.scaler.get_state_dict(),
            "lead": self.scalars["log_ratio"],
            "since": self.scalars["window_start"],
            "n_classes": self.steps.n_classes,
            "gate": self.steps.gate,
            **add_prefix(fitted, _FIT_PREFIX),
        }

    def load_state_dict(self, state_dict: Arrays) -> None:
        """Copy the saved arrays. Format 1 has no fitted models, so those are then refitted."""
        targets = self.get_state_dict()
        if any(key.startswith(_FIT_PREFIX) for key in state_dict):
            copy_arrays(targets, state_dict)
        else:
            data = {key: array for key, array in targets.items() if not key.startswith(_FIT_PREFIX)}
            copy_arrays(data, state_dict)
            refit_from_buffer(self)
            refit_if_due(self)


@dataclass(frozen=True)
class StepsAndSlopes(Policy):
    """Always send along the given direction, and track the boundary with two models.

    The step model has classes of states behind a linear gate, found by splitting and merging. The
    slope model is a small neural network. Each tracks drifts and jumps from slot to slot, and the
    one that has recently predicted better chooses the rates. The policy has no parameters, needs no
    units, keeps a bounded sample of the past, and has no proved guarantee.
    """

    takes_late_feedback = True

    def build(
        self, directions: Floats, max_rate: float, state_dim: int, rng: RandomStream
    ) -> StepsAndSlopesState:
        """Create the state of an untrained learner."""
        return StepsAndSlopesState(
            rng=rng,
            max_rate=max_rate,
            buffer=create_replay_buffer(len(directions), state_dim, rng),
            scaler=create_scaler(state_dim),
            steps=create_step_model(len(directions), state_dim),
            slopes=create_slope_model(directions, state_dim, np.random.default_rng(rng.words)),
            outages=create_outage_detector(len(directions)),
            play_counts=np.zeros(len(directions)),
            scalars=allocate_record(
                log_ratio=0.0,
                log_ratio_at_fit=0.0,
                window_start=0,  # the last change point; only later slots are fitted
                fit_slot=0,
                tracker_advantage=0.0,  # the tracker's recent log likelihood, minus the fits'
                rescale_slot=0,
                alarm_count_at_fit=0,  # of the step model's tracker
                failed_searches=0,  # consecutive structure searches that changed nothing
                skipped_searches=0,  # refits since the last search
            ),
        )

    def refit(self, state: Ensemble) -> int:
        """Refit the models if that is due, and return the slots until the next call."""
        return refit_if_due(state)

    def summary(self, state: Ensemble) -> dict[str, float]:
        """Return the step model's number of classes, and whether it is the active model."""
        return {
            "classes": int(state.steps.n_classes[0]),
            "steps_lead": int(state.is_step_model_active()),
        }


def default_policy() -> StepsAndSlopes:
    """Return the recommended rate learner, `StepsAndSlopes`."""
    return StepsAndSlopes()
