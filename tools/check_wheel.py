"""Build the wheel, install it in an empty temporary environment, and reproduce figures with it."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d"]
        subprocess.run([*build_command, directory], cwd=ROOT, check=True)
        venv.create(directory / "env", with_pip=True)
        bin_directory, wheel = directory / "env" / "bin", next(directory.glob("*.whl"))
        pip_arguments = ["install", "--quiet", "--constraint", str(ROOT / "requirements.lock")]
        subprocess.run([bin_directory / "pip", *pip_arguments, wheel], check=True)
        arguments = ["reproduce", "01", "06", "11", "--out", "out"]
        subprocess.run([bin_directory / "netbandits", *arguments], cwd=directory, check=True)
        for figure in ("tariq_fig1", "tutornet_regret_fitted", "your_network"):
            if not (directory / "out" / "figures" / f"{figure}.png").exists():
                sys.exit(f"the installed wheel did not write figures/{figure}.png")


if __name__ == "__main__":
    main()
