"""The shipped models: one for each layout of landmarks, and one that reads shape and skin together."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from mien.arrays import Flags, Floats
from mien.errors import MienError
from mien.faces import MESH_478, Layout, Observations, layout_for
from mien.faces.facs import (
    EXPRESSIONS,
    GAZE,
    MAX_INTENSITY,
    REGIONS,
    UNIT_REGIONS,
    UNITS,
    VISIBILITY,
    VISIBLE,
)
from mien.io.archive import read_archive
from mien.learn.frontal import DATA_FOLDER, POSE_COLUMNS, ShapeEncoder, shipped
from mien.learn.network import Network
from mien.models.baseline import Readings, resting_face
from mien.models.model import Model, Rest, Sample, Scores
from mien.models.reader import COLUMNS, reader_inputs, sigmoid, softmax

MAX_YAW = 62.0  # degrees
MAX_PITCH = 40.0  # degrees
LEAST_QUALITY = 0.2  # a face of lower quality gets no reading

_CONDITIONS = (*VISIBILITY, "quality")
_GAZE_COLUMNS = slice(POSE_COLUMNS, POSE_COLUMNS + len(GAZE))
_PROBABILITY_COLUMNS = slice(_GAZE_COLUMNS.stop, _GAZE_COLUMNS.stop + len(EXPRESSIONS))
_UNIT_COLUMNS = slice(_PROBABILITY_COLUMNS.stop, len(COLUMNS))
_CLOSURE = UNITS.index("AU43")
# Quality rises from 0 to 1 between these, by the logarithm.
_DETAIL = 14.0, 56.0  # pixels across the face, be it small or as blurred as such a face
_CONTRAST = 1.5, 10.0  # grey levels, the standard deviation of the skin
_FOREHEAD, _CHIN = 10, 152
_WIDTH = 0.85  # of a face, over its height, which a turn of the head does not change
_MOST_OUTSIDE = 0.1  # the share of a region that may lie beyond the picture's edge


class DefaultModel:
    """A lift and a reader for one layout. See `Model` for what each member does."""

    labels = EXPRESSIONS
    columns: tuple[str, ...] = COLUMNS
    reads_clips = False

    def __init__(self, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        self.stored = header, arrays
        self.name: str = header["name"]
        self.layout = layout_for(header["landmarks"])
        self._encoder, self._reader = ShapeEncoder.from_arrays(arrays), Network.named("reader", arrays)
        self.shape_size = POSE_COLUMNS + self._encoder.lift.shortcut.shape[1]  # the start of any code
        self._unmeasured = np.isin(COLUMNS, header["unmeasured"])
        self._shut = float(header.get("shut", np.inf))  # the AU43 past which no gaze can be seen

    def encode(self, faces: Observations) -> Floats:
        return self._encoder.encode(faces.landmarks)

    def frontal(self, codes: Floats) -> Floats:
        """Return the (n, m, 2) landmarks that a frontal camera would have seen."""
        return self._encoder.frontal(codes[:, : self.shape_size])

    def in_range(self, codes: Floats) -> Flags:
        """Return which codes are of a face that can be read, at least in part."""
        return np.asarray((abs(codes[:, 0]) <= MAX_YAW) & (abs(codes[:, 1]) <= MAX_PITCH))

    def readable(self, codes: Floats) -> Flags:
        """Return which codes are of a face that can be read in full, as a neutral or an example must be."""
        return self.in_range(codes)

    def given_neutral(self, codes: Floats) -> Floats:
        return np.asarray(np.median(codes[self.fit_for_neutral(codes)], axis=0))

    def fit_for_neutral(self, codes: Floats) -> Flags:
        """Return which codes are `readable`, or raise an error if none is."""
        if not (readable := self.readable(codes)).any():
            fault = "turned too far"
            if DefaultModel.in_range(self, codes).any():
                fault = "partly covered" if self.in_range(codes).any() else "too small, dark or blurred"
            raise MienError(f"the face is {fault}, so it cannot serve as a neutral.")
        return readable

    def estimate_neutral(self, sample: Sample) -> Rest | None:
        return resting_face(sample, self.readable(sample.codes), self.read)

    def score(self, codes: Floats, neutral: Floats | None) -> Scores:
        probabilities, units, gaze = self.read(codes, neutral)
        values = np.concatenate([codes[:, :POSE_COLUMNS], gaze, probabilities, units], axis=1)
        values[:, self._unmeasured] = np.nan
        values[units[:, _CLOSURE] > self._shut, _GAZE_COLUMNS] = np.nan
        return Scores(values, self.in_range(codes))

    def read(self, codes: Floats, neutral: Floats | None) -> Readings:
        """Return what `codes` show, whether or not it can be seen."""
        outputs = self._outputs(codes, neutral)
        logits, strengths = outputs[:, : len(EXPRESSIONS)], outputs[:, len(EXPRESSIONS) : -len(GAZE)]
        return Readings(softmax(logits), MAX_INTENSITY * sigmoid(strengths), outputs[:, -len(GAZE) :])

    def _outputs(self, codes: Floats, neutral: Floats | None) -> Floats:
        """Return the logits of the expressions and the action units, then the gaze."""
        shape = slice(POSE_COLUMNS, self.shape_size)
        return self._reader(reader_inputs(codes[:, shape], None if neutral is None else neutral[shape]))


class SkinModel(DefaultModel):
    """The model for photos and video, which reads the skin as well as the shape.

    A code is the shape model's, then the skin's embedding, each region's visibility, and the quality.
    A face or a neutral without a skin has the first part alone, and is read by that.
    """

    columns = (*COLUMNS, *_CONDITIONS)

    def __init__(self, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        from mien.detect.skin import SkinNetwork  # landmark files need none of the detector

        super().__init__(header, arrays)
        self._network, self._both = SkinNetwork(arrays), Network.named("both", arrays)
        self._view = Network.named("view", arrays)
        # For a face alone and against a neutral: the weights of the two readers' outputs, and offsets.
        self._blend = arrays["blend"].reshape(2, 3, self._reader.shortcut.shape[1])

    def has_skin(self, codes: Floats) -> bool:
        """Return whether `codes` come from a picture."""
        return bool(codes.shape[-1] > self.shape_size)

    def encode(self, faces: Observations) -> Floats:
        from mien.detect.skin import shares_outside

        shapes = super().encode(faces)
        if faces.skin is None:
            return shapes
        embeddings, contrasts = self._network(faces.skin)
        view = self._view(embeddings)  # each region's logit, then the logarithm of the detail
        inside = 1 - shares_outside(faces.skin) * VISIBLE / _MOST_OUTSIDE
        visible = np.maximum(np.minimum(sigmoid(view[:, :-1]), inside), 0)
        width = _WIDTH * np.linalg.norm(faces.landmarks[:, _FOREHEAD] - faces.landmarks[:, _CHIN], axis=1)
        detail = np.minimum(np.exp(view[:, -1]), width)
        quality = np.minimum(_ramp(detail, *_DETAIL), _ramp(contrasts, *_CONTRAST))
        return np.concatenate([shapes, embeddings, visible, quality[:, None]], axis=1, dtype=np.float32)

    def estimate_neutral(self, sample: Sample) -> Rest | None:
        kind = "picture" if self.has_skin(sample.codes) else "shape"
        return resting_face(sample, self.readable(sample.codes), self.read, kind)

    def embeddings(self, codes: Floats) -> Floats:
        """Return the part of `codes` that describes the skin."""
        return codes[..., self.shape_size : -len(_CONDITIONS)]

    def in_range(self, codes: Floats) -> Flags:
        return np.asarray(super().in_range(codes) & ~(self._conditions(codes)[:, -1] < LEAST_QUALITY))

    def readable(self, codes: Floats) -> Flags:
        return np.asarray(self.in_range(codes) & ~self._hidden(codes).any(axis=1))

    def score(self, codes: Floats, neutral: Floats | None) -> Scores:
        scores, hidden = super().score(codes, neutral), self._hidden(codes)
        values = np.concatenate([scores.values, self._conditions(codes)], axis=1)
        if (covered := np.asarray(hidden.any(axis=1))).any():
            values[hidden[:, REGIONS.index("eyes")], _GAZE_COLUMNS] = np.nan
            values[covered, _PROBABILITY_COLUMNS] = np.nan
            values[:, _UNIT_COLUMNS][hidden[:, UNIT_REGIONS]] = np.nan
        return Scores(values, scores.in_range, covered)

    def _conditions(self, codes: Floats) -> Floats:
        if self.has_skin(codes):
            return codes[:, -len(_CONDITIONS) :]
        return np.full((len(codes), len(_CONDITIONS)), np.nan, np.float32)

    def _hidden(self, codes: Floats) -> Flags:
        return self._conditions(codes)[:, : len(REGIONS)] < VISIBLE

    def _outputs(self, codes: Floats, neutral: Floats | None) -> Floats:
        by_shape = super()._outputs(codes, neutral)
        if not self.has_skin(codes):
            return by_shape
        faces = codes[:, POSE_COLUMNS : -len(_CONDITIONS)]
        changes = np.zeros(faces.shape, np.float32)
        known = np.zeros((len(faces), 2), np.float32)  # whether the neutral's shape is, and its skin
        if neutral is not None:
            resting = neutral[POSE_COLUMNS:][: faces.shape[1]]
            changes[:, : len(resting)] = faces[:, : len(resting)] - resting
            known[:] = True, self.has_skin(neutral)
        weight, shape_weight, offsets = self._blend[int(neutral is not None)]
        # A cover misplaces the landmarks, in a way that the shape model has never seen.
        clear = ~self._hidden(codes).any(axis=1, keepdims=True)
        by_both = self._both(np.concatenate([faces, changes, known], axis=1))
        return np.where(clear, weight * by_both + shape_weight * by_shape + offsets, by_both)


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return np.asarray(np.log(np.minimum(np.maximum(values, low), high) / low) / np.log(high / low))


def model_from(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> DefaultModel:
    """Return the shipped model that `stored` gave these for, in this release or an earlier one."""
    return (SkinModel if header.get("kind") == "skin" else DefaultModel)(header, arrays)


@cache
def landmark_model(layout: Layout, skin: bool) -> DefaultModel:
    """Return the model that ships for a layout of landmarks, with or without their `skin`."""
    header, arrays = shipped(layout)
    if skin and layout == MESH_478:
        own_header, own_arrays = read_archive(DATA_FOLDER / "skin.mien")
        header, arrays = header | own_header, arrays | own_arrays
    return model_from(header, arrays)


def default_model(layout: Layout, skin: bool = False) -> Model:
    """Return the model that ships for `layout`. With `skin`, it is the one for photos and video."""
    if layout.is_scan:
        from mien.models.scan_model import scan_model

        return scan_model()
    return landmark_model(layout, skin)
