"""Run mien, or its tests, from a checkout. It sets up an environment in .venv/ on first use.

python3 run.py demo            any mien command, with its arguments
python3 run.py test            the tests, with pytest's arguments
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(requirement: str, name: str) -> None:
    """Install `requirement`, unless that was done since the dependencies last changed."""
    done = HOME / f"{name}.installed"
    if done.exists() and done.stat().st_mtime > (ROOT / "pyproject.toml").stat().st_mtime:
        return
    print("Installing into .venv/ ...", file=sys.stderr)
    if not (HOME / "pyvenv.cfg").exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    subprocess.run(
        [PYTHON, "-m", "pip", "install", "--quiet", "--editable", requirement], cwd=ROOT, check=True
    )
    done.touch()


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["test"]:
        install(".[test]", "test")
        return subprocess.call([PYTHON, "-m", "pytest", "--numprocesses=auto", *arguments[1:]], cwd=ROOT)
    install(".", "mien")
    return subprocess.call([PYTHON, "-m", "mien", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
