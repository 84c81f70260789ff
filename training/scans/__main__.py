"""Build the templates and the 3-D face model: `python -m training.scans`. It takes about five minutes.

Each step is seeded. The base meshes, registration errors and examples are kept in .cache/scans/; delete
those that a change affects. A new base mesh has a new hash, so stored registrations no longer mix with it.
"""

from training.scans.face_model import build_face_model
from training.scans.templates import DESIGNS, build_template

for name in DESIGNS:
    build_template(name)
build_face_model()
