"""Where training and benchmarks read their data, keep their work, and put what ships."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("MIEN_DATA", ROOT.parent / "shared" / "data"))
CACHE = ROOT / ".cache"
SHIPPED = ROOT / "src" / "mien" / "data"
