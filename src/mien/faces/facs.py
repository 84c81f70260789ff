"""The names of what the default model reads: expressions, action units and angles."""

EXPRESSIONS = ("neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise")

ACTION_UNITS = {
    "AU01": "inner brow raiser",
    "AU02": "outer brow raiser",
    "AU04": "brow lowerer",
    "AU05": "upper lid raiser",
    "AU06": "cheek raiser",
    "AU07": "lid tightener",
    "AU09": "nose wrinkler",
    "AU10": "upper lip raiser",
    "AU12": "lip corner puller",
    "AU14": "dimpler",
    "AU15": "lip corner depressor",
    "AU16": "lower lip depressor",
    "AU17": "chin raiser",
    "AU18": "lip pucker",
    "AU20": "lip stretcher",
    "AU22": "lip funneler",
    "AU23": "lip tightener",
    "AU24": "lip pressor",
    "AU25": "lips part",
    "AU26": "jaw drop",
    "AU27": "mouth stretch",
    "AU28": "lip suck",
    "AU43": "eyes closed",
    "AU45": "blink",
}

# Sides are the subject's own.
SIDED_UNITS = tuple(
    f"{unit}_{side}"
    for unit in ("AU01", "AU02", "AU04", "AU06", "AU12", "AU14", "AU43")
    for side in ("left", "right")
)
UNITS = (*ACTION_UNITS, *SIDED_UNITS)  # in the order of the table

REGIONS = ("brows", "eyes", "mouth")
VISIBILITY = tuple(f"{region}_visible" for region in REGIONS)  # each from 0 to 1
VISIBLE = 0.5  # the visibility under which a region counts as hidden
_UPPER_FACE = {"AU01": 0, "AU02": 0, "AU04": 0, "AU05": 1, "AU06": 1, "AU07": 1, "AU43": 1, "AU45": 1}
# For each of the UNITS, the index of the region that must be visible for it to be read.
UNIT_REGIONS = tuple(_UPPER_FACE.get(unit[:4], 2) for unit in UNITS)

PRESENT = 1.0  # the intensity from which an action unit counts as present
MAX_INTENSITY = 5.0  # the most that a face can do

# Degrees. Positive: turned to the subject's left, looking up, tilted to the subject's right.
POSE = ("yaw", "pitch", "roll")
GAZE = ("gaze_yaw", "gaze_pitch")
