"""Builds the templates and the 3-D face model. `python -m training.scans` runs every step."""
