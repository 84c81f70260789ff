"""The colours of the report and the plots."""

import itertools
from collections.abc import Sequence

INK = "#1f2637"
ACCENT = "#4a47c4"
GAP = "#e3e0da"  # a stretch with no reading

ANGLES = {"yaw": ACCENT, "pitch": "#e0762e", "roll": "#2a9d8f"}
_EXPRESSIONS = {
    "neutral": "#d3d8e2",
    "anger": "#d6454f",
    "disgust": "#69a042",
    "fear": "#9163c4",
    "happiness": "#f5b631",
    "sadness": "#3878c8",
    "surprise": "#2cb9b5",
}
_OTHERS = ("#3878c8", "#f08a3c", "#2cb9b5", "#d6454f", "#9163c4", "#69a042", "#f5b631", "#e487b6", "#8c6a52")


def label_colours(labels: Sequence[str]) -> list[str]:
    """Return a colour for each label: an expression's own, unless the labels are a custom model's."""
    if set(labels) <= _EXPRESSIONS.keys():
        return [_EXPRESSIONS[label] for label in labels]
    others = itertools.cycle(_OTHERS)
    return [_EXPRESSIONS[label] if label == "neutral" else next(others) for label in labels]
