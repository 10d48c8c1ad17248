"""Install each peer library in a virtual environment of its own."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Peer(NamedTuple):
    interpreter: str
    requirements: tuple[str, ...]
    module: str  # imported to verify the installation


PEERS = {
    "river": Peer(sys.executable, ("river==0.28.0",), "river.bandit"),
    # SMPyBandits imports functions that current SciPy lacks, and these versions need Python 3.11.
    "smpybandits": Peer(
        "python3.11",
        ("SMPyBandits==0.9.7", "numpy==1.23.5", "scipy==1.10.1", "six"),
        "SMPyBandits.Policies",
    ),
    # Vowpal Wabbit has no wheel for Python 3.15.
    "vowpal_wabbit": Peer("python3.11", ("vowpalwabbit==9.11.9", "numpy"), "vowpalwabbit"),
}


class InstallationError(Exception):
    """A peer cannot be installed. The message gives the cause."""


def install_peer(peer: Peer, directory: Path) -> Path:
    """Return the interpreter of an environment in `directory` that has `peer`.

    An existing environment is reused only if it was completed for the same specification and
    still imports the peer. A failed installation is removed, and raises InstallationError.
    """
    python, marker = directory / "bin" / "python", directory / "ready"
    import_command = (python, "-c", f"import {peer.module}")
    try:
        if marker.read_text() == repr(peer):
            _run_command(*import_command)
            return python
    except OSError, InstallationError:
        pass  # absent or broken, so it is rebuilt
    shutil.rmtree(directory, ignore_errors=True)
    try:
        _run_command(peer.interpreter, "-m", "venv", directory)
        _run_command(python, "-m", "pip", "install", "--quiet", *peer.requirements)
        _run_command(*import_command)
    except InstallationError:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    marker.write_text(repr(peer))
    return python


def _run_command(*command: str | Path) -> None:
    try:
        subprocess.run(command, capture_output=True, text=True, check=True)
    except OSError as error:
        raise InstallationError(f"cannot run {command[0]}: {error.strerror}") from error
    except subprocess.CalledProcessError as error:
        # venv reports a missing ensurepip on stdout.
        output_lines = (error.stderr.strip() or error.stdout.strip()).splitlines()
        raise InstallationError(
            f"`{' '.join(map(str, command))}` exited with status {error.returncode}:\n"
            + "\n".join(f"    {line}" for line in output_lines[-10:])
        ) from error
