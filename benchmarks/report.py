"""The report of an hour of video: its size, and how long Chromium takes to open it.

    python -m benchmarks.report [--hours 1] [--runs 5]

The hour is the detector's landmarks of media/talking.mp4, forth and back, with fresh noise on every frame
so that nothing repeats for the compressor to find. It is kept under .cache/.
"""

import argparse
import shutil
import subprocess
import sys

import numpy as np
from playwright.sync_api import sync_playwright

import mien
from benchmarks.timing import race
from training.paths import CACHE, DATA

FPS = 30
NOISE_PIXELS = 0.3


def long_recording(hours):
    """Return a manifest that lists one landmark file of that length."""
    folder = CACHE / "benchmarks" / f"report-{hours:g}"
    if not (folder / "manifest.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        clip = mien.read(DATA / "media" / "talking.mp4", max_faces=1)[0].landmarks[..., :2]
        clip, rng = np.concatenate([clip, clip[::-1]]), np.random.default_rng(0)
        shape = (round(hours * 3600 * FPS), *clip.shape[1:])
        faces = np.lib.format.open_memmap(folder / "faces.npy", "w+", np.float32, shape)
        for first in range(0, len(faces), len(clip)):
            part = faces[first : first + len(clip)]
            part[:] = clip[: len(part)] + NOISE_PIXELS * rng.standard_normal(part.shape, np.float32)
        faces.flush()
        (folder / "manifest.csv").write_text(f"path,fps\nfaces.npy,{FPS}\n")
    return folder / "manifest.csv"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=1)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    manifest = long_recording(options.hours)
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
