"""Builds the models that mien ships. Run its commands from the checkout, with `python -m`."""
