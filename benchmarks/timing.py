"""Timing rivals side by side, and running peers that need an environment of their own."""

import os
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from training.paths import CACHE


def race(rivals: Mapping[str, Callable[[], object]], runs: int = 5, warm_up: bool = True) -> dict[str, float]:
    """Return each rival's median seconds. They take turns, so that a slow spell hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(runs + warm_up):
        for name, run in rivals.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[warm_up:]) for name, times in seconds.items()}


def peak_memory(command: Sequence[str | Path]) -> float:
    """Run `command` and return the peak resident memory of its largest process, in MB."""
    # A child inherits its parent's peak, so a small go-between starts it.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", script, *map(os.fspath, command)]))
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def seconds_and_memory(command: Sequence[str | Path]) -> tuple[float, float]:
    """Run `command` once, and return its seconds and its `peak_memory`."""
    start = time.perf_counter()
    memory = peak_memory(command)
    return time.perf_counter() - start, memory


def peer_python(name: str, *requirements: str) -> Path:
    """Return the Python of a cached environment that holds `requirements`."""
    home = CACHE / "peers" / name
    python, ready = home / "bin" / "python", home / "ready"
    if not ready.exists():
        venv.create(home, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        ready.touch()
    return python
