"""A study at scale: two Dask workers beside one, and the memory for 100 recordings beside that for 10.

python -m benchmarks.study [dask] [memory]
"""

import argparse
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from benchmarks.footage import MIEN, clip
from benchmarks.timing import peak_memory
from benchmarks.workloads import copy_round, kept
from training.paths import CACHE

FOLDER = CACHE / "benchmarks"
HOST = "127.0.0.1"


@kept
def recordings(folder, count, seconds):
    copy_round([clip(360, seconds)], folder, count)


@contextmanager
def cluster(workers):
    """Yield the address of a scheduler whose workers have one thread each, and on Linux one core."""
    from distributed import Client

    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    address, dask = f"tcp://{HOST}:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    with ExitStack() as stack:

        def start(*arguments):
            process = subprocess.Popen([*dask, *arguments, *local], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        for number in range(workers):
            worker = start("worker", address, "--nthreads", "1", "--no-nanny")
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(worker.pid, [sorted(os.sched_getaffinity(0))[number]])
        with Client(address, timeout=60) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address


def dask(options):
    folder = recordings(20, options.seconds)
    seconds = {}
    for workers in 1, 2:
        with cluster(workers) as address:
            command = [MIEN, "analyze", "--scheduler", address, "-o", FOLDER / f"{workers}.csv"]
            subprocess.run([*command, recordings(4, 2)], check=True, stdout=subprocess.DEVNULL)  # warm up
            start = time.perf_counter()
            subprocess.run([*command, folder], check=True, stdout=subprocess.DEVNULL)
            seconds[workers] = time.perf_counter() - start
    same = (FOLDER / "1.csv").read_bytes() == (FOLDER / "2.csv").read_bytes()
    print(f"20 clips of {options.seconds} s: one Dask worker {seconds[1]:.1f} s, two {seconds[2]:.1f} s")
    print(f"  {seconds[1] / seconds[2]:.2f}x (target: 1.7x); identical tables: {same}")


def memory(options):
    folders = (recordings(count, options.seconds // 4) for count in (10, 100))
    few, many = (peak_memory([MIEN, "analyze", folder, "-o", FOLDER / "table.parquet"]) for folder in folders)
    print(f"Peak memory of the largest process: 10 recordings {few:.0f} MB, 100 recordings {many:.0f} MB")
    print(f"  {many / few:.2f}x (target: the same)")


def main():
    parts = {"dask": dask, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="dask|memory", default=list(parts))
    parser.add_argument("--seconds", type=int, default=60, help="of a clip; a quarter of it for memory")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
