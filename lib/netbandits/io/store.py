"""A directory of finished runs: one results file per run, named by a digest of its inputs."""

import dataclasses
import dis
import functools
import types
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netbandits.core.job import Job, JobKey, RunOutput, assemble_results
from netbandits.core.persistence import PathLike
from netbandits.core.results import LABELS
from netbandits.core.sources import compute_source_digest, is_user_module
from netbandits.core.trial import EnvironmentSource, create_instance
from netbandits.io.result_files import load_results
from netbandits.jit.fingerprint import Fingerprinter, get_members, iter_code_objects


class _RunFingerprinter(Fingerprinter):
    """A fingerprinter that hashes a user's code from memory, and all other code from its files."""

    def __init__(self) -> None:
        # Code that cannot be identified gets a unique digest, so that its runs are never reused.
        self._get_source_digest = functools.cache(
            lambda package: compute_source_digest(package) or uuid.uuid4().hex
        )

    def is_opaque(self, module_name: str) -> bool:
        return not is_user_module(module_name)

    def get_components(self, item: Any) -> tuple[Any, ...]:
        """Return the base components, and the digests of the packages that `item` depends on."""
        components = super().get_components(item)
        is_module = isinstance(item, types.ModuleType)
        module_name = str(item.__name__ if is_module else getattr(item, "__module__", "builtins"))
        dependencies = []
        if self.is_opaque(module_name):
            dependencies = [module_name]
        elif is_module:
            components += (get_members(item),)
        elif isinstance(item, types.FunctionType):
            dependencies = _list_local_imports(item)
        packages = (name.partition(".")[0] for name in dependencies)
        return *components, *map(self._get_source_digest, packages)


def _list_local_imports(function: types.FunctionType) -> list[str]:
    """Return the modules named by import statements in the body of `function`."""
    names = [
        instruction.argval
        for code in iter_code_objects(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname == "IMPORT_NAME"
    ]
    # Any of them may be relative to the function's own package.
    return names and [name for name in (*names, function.__globals__.get("__package__")) if name]


class Store:
    """The files in `directory` that belong to the `jobs` of one call of `simulate`.

    Files are written atomically and never modified, so processes share a directory without locks.
    """

    def __init__(
        self,
        directory: PathLike,
        jobs: list[Job],
        env: EnvironmentSource,
        policies: Mapping[str, Any],
    ) -> None:
        directory = Path(directory).expanduser()
        directory.mkdir(parents=True, exist_ok=True)
        compute_digest = _RunFingerprinter().compute_digest
        # The label does not affect a run, and the index is in the file name.
        settings = dataclasses.replace(jobs[0], label="", run_index=0)
        job_digests = {
            label: compute_digest(settings, policy) for label, policy in policies.items()
        }
        self._paths: dict[JobKey, Path] = {}
        previous_instance = None
        for run_index in sorted({job.run_index for job in jobs}):
            # The instance is hashed, not its factory, which may read files that have changed.
            try:
                instance = create_instance(env, settings.seed, run_index)
            except Exception:  # the run raises the same exception, and `simulate` reports it
                continue
            if instance is not previous_instance:
                instance_digest = compute_digest(instance)
                previous_instance = instance
            for label, job_digest in job_digests.items():
                digest = compute_digest(instance_digest, job_digest)
                self._paths[label, run_index] = directory / f"{digest}-run{run_index}.parquet"

    def load_outputs(self) -> dict[JobKey, RunOutput]:
        """Return the output of each job that has a valid file."""
        outputs = {}
        for key, path in self._paths.items():
            try:
                results = load_results(path)
            except FileNotFoundError, ValueError:  # a corrupt file is treated as missing
                continue
            curves = results.curves.drop(columns=[*LABELS, "t"])
            summary = results.runs.drop(columns=LABELS)
            outputs[key] = RunOutput(
                {name: column.to_numpy() for name, column in curves.items()},
                {name: column.item() for name, column in summary.items()},
                None if results.log is None else results.log.drop(columns=LABELS),
            )
        return outputs

    def save_output(self, job: Job, output: RunOutput, meta: dict[str, Any]) -> None:
        """Write the file of `job`, with `meta` restricted to its policy."""
        if job.key in self._paths:
            run_meta = meta | {"policies": {job.label: meta["policies"][job.label]}}
            assemble_results([job], [output], run_meta).save(self._paths[job.key])
