"""Measurements of accuracy and speed. Run each from the checkout, with `python -m`."""
