"""The report of an hour of video: its size, and how long Chromium takes to open it.

    python -m benchmarks.report [--hours 1] [--runs 5]

The hour is the detector's landmarks of media/talking.mp4, forth and back, with fresh noise on every frame
so that nothing repeats for the compressor to find. It is kept under .cache/.
"""

import argparse
import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright

from benchmarks.timing import race
from benchmarks.workloads import FPS, recording


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=1)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    manifest = recording(round(options.hours * 3600 * FPS)) / "manifest.csv"
    page, table = manifest.with_name("report.html"), manifest.with_name("table.parquet")
    analyze = [sys.executable, "-m", "mien", "analyze", "--manifest", manifest, "-o", table, "--report", page]
    subprocess.run(analyze, check=True, stdout=subprocess.DEVNULL)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_page():
            with browser.new_page(viewport={"width": 1440, "height": 900}) as tab:
                tab.goto(page.as_uri())
                tab.wait_for_selector("#probabilities .bar")  # the last thing that the page draws
                tab.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")

        seconds = race({"open": open_page}, options.runs)["open"]
    print(f"The report of {options.hours:g} h at {FPS} frames/s; median of {options.runs} runs")
    print(f"Size               {page.stat().st_size / 1e6:5.1f} MB  (target for an hour: under 10 MB)")
    print(f"New tab to painted {seconds:5.2f} s   (target for an hour: under 2 s)")


if __name__ == "__main__":
    main()
