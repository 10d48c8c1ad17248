"""The file handling that the core's methods delegate to; see `netbandits.core.persistence`."""

lazy from netbandits.io.learner_files import save_learner
lazy from netbandits.io.result_files import save_results
lazy from netbandits.io.snapshots import create_snapshot, restore_snapshot, resume_learner
lazy from netbandits.io.store import Store

__all__ = [
    "Store",
    "create_snapshot",
    "restore_snapshot",
    "resume_learner",
    "save_learner",
    "save_results",
]
