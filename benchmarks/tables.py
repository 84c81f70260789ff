"""A million frames of OpenFace CSV to a Parquet table, beside PyArrow reading the same files.

    python -m benchmarks.tables [--files 100] [--frames 1000000] [--runs 3]

The frames are BUHMAP's, end to end and over again: 386 columns, 3 GB in all, kept under .cache/.
"""

import argparse
import itertools
import subprocess
import sys

from benchmarks.timing import peak_memory, race
from benchmarks.workloads import FPS, kept
from training.paths import DATA

READ_WITH_PYARROW = "import sys, pyarrow.csv\nfor path in sys.argv[1:]: pyarrow.csv.read_csv(path)"


@kept
def openface(folder, files, frames):
    """So many CSVs, which hold `frames` frames in all."""
    tables = [path.read_text().splitlines() for path in sorted((DATA / "buhmap").glob("p*.csv"))]
    rows = itertools.cycle([line.split(",", 3)[3] for table in tables for line in table[1:]])
    for number in range(files):
        with (folder / f"{number}.csv").open("w") as file:
            file.write(f"{tables[0][0]}\n")
            file.writelines(f"{n + 1}, 0, {n / FPS:.3f},{next(rows)}\n" for n in range(frames // files))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    paths = sorted(openface(options.files, options.frames).glob("*.csv"))
    analyze = [sys.executable, "-m", "mien", "analyze", *paths, "-o", paths[0].with_name("table.parquet")]
    memory = peak_memory(analyze)  # this also warms the caches
    seconds = race(
        {
            "pyarrow": lambda: subprocess.run([sys.executable, "-c", READ_WITH_PYARROW, *paths], check=True),
            "mien": lambda: subprocess.run(analyze, check=True, stdout=subprocess.DEVNULL),
        },
        options.runs,
        warm_up=False,
    )
    print(f"{options.frames:,} frames in {options.files:,} files; median of {options.runs} runs")
    print(f"PyArrow, reading only  {seconds['pyarrow']:6.1f} s")
    ratio = seconds["mien"] / seconds["pyarrow"]
    print(
        f"mien analyze           {seconds['mien']:6.1f} s   {ratio:.2f}x PyArrow's time (target: at most 3x)"
    )
    print(f"Its largest process    {memory:6.0f} MB  (target: under 1,000 MB)")


if __name__ == "__main__":
    main()
