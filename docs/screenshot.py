"""Draw images/report.png from the sample clip: `python docs/screenshot.py`. Needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parent / "images" / "report.png"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    subprocess.run([sys.executable, "-m", "mien", "demo", "-o", "."], cwd=folder, check=True)
    table = pd.read_csv(Path(folder, "demo.csv"))
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 600}, device_scale_factor=1.5)
    page.goto(Path(folder, "demo.html").as_uri())
    page.locator("#scrubber").fill(str((table.yaw.abs() * table.AU12).idxmax()))  # a smile, turned away
    page.locator("#scrubber").blur()
    page.screenshot(path=PICTURE, full_page=True)
