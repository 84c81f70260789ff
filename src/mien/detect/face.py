"""One face in one picture: running the mesh until its crop fits, and deciding whether to believe it."""

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.detect.blaze import NEAR, Candidate, Detector, Reach
from mien.detect.crop import Box, Crop, Picture, box_around, sample
from mien.detect.mesh import SIDE, FaceMesh
from mien.detect.skin import unwrap
from mien.faces import MESH_478

SAME_PLACE = 0.3  # two crops nearer than this, as `Crop.distance` has it, hold one face

_LENIENCY = 1, 1, 1.25, 1.5, 2, 3  # on the misfit, for each pass: a hard face may swing between two crops
_SMALLEST_CROP = 30  # pixels; a face of 20
_FEATURES = [133, 362, 1, 13]  # inner eye corners, nose tip and upper lip
_CLOSE_VIEW = 1.5  # crop sides
_BEYOND_DOUBT = 1 - 4e-8  # a confidence that most faces reach, and hardly any phantom
_SURELY_UPRIGHT = 1 - 1e-9  # a confidence
_TURNS = math.pi / 2, math.pi, -math.pi / 2
_CLEAR_LEAD = 10  # how many times less the mesh must doubt a face that lies another way up
_DISAGREEMENT = 0.12, 0.4  # crop sides; a true face is within 0.05 of the detector's, and a neighbour beyond
_SEEN, _PLAINLY_SEEN = 0.5, 0.87  # the detector's scores
_LOOK_SIDE = 48  # pixels of the thumbnail


class Standard(NamedTuple):
    """What a pass of the mesh must meet."""

    misfit: float  # between the crop that it was given and the crop that its landmarks ask for
    confidence: float
    hopeless: float = 0.01  # a confidence from which another pass does not recover


# A misfit of 0.02 moves the landmarks little more than a shift of one pixel does. The confidence of a real
# face is all but 1, even when it is small, dark, blurred or masked; 0.5 would let profiles through.
NEW = Standard(0.02, 0.999, 0.1)  # a detector's crop is seldom far out, but a face may move far
RESUMED = Standard(0.02, 0.9)
FOLLOWED = Standard(0.04, 0.9)
_MIRRORED = Standard(0.025, 0.998)
_WHOLE = Crop((SIDE - 1) / 2, (SIDE - 1) / 2, SIDE)  # a crop in its own pixels


class Face(NamedTuple):
    landmarks: Floats  # (478, 3)
    confidence: float
    box: Box
    skin: Pixels
    crop: Crop  # in which to look for it next
    look: Pixels  # a thumbnail of `crop`, to tell people apart within one video

    @property
    def area(self) -> float:
        return self.box[2] * self.box[3]

    def is_among(self, faces: Sequence["Face"]) -> bool:
        return any(self.crop.distance(face.crop) < SAME_PLACE for face in faces)


class _Networks(threading.local):
    """Each thread's own networks, made when it first needs them."""

    def __init__(self) -> None:
        self._detectors: dict[Reach, Detector] = {}
        self._mesh: FaceMesh | None = None

    def mesh(self) -> FaceMesh:
        self._mesh = self._mesh or FaceMesh()
        return self._mesh

    def detector(self, reach: Reach) -> Detector:
        if reach not in self._detectors:
            self._detectors[reach] = Detector(reach)
        return self._detectors[reach]


networks = _Networks()


def settle(picture: Picture, crop: Crop, standard: Standard) -> Face | None:
    """Return the face at or near `crop`, measured from a crop that fits it, or None if there is none."""
    mesh = networks.mesh()
    for leniency in _LENIENCY:
        pixels = sample(picture, crop, SIDE)
        if (confidence := mesh.run_trunk(pixels)) < standard.hopeless:
            return None
        landmarks = mesh.run_heads(pixels, crop)
        box = box_around(landmarks)
        given, crop = crop, Crop.around(landmarks, box)
        if crop.size < _SMALLEST_CROP:
            return None
        if given.misfit(crop) <= standard.misfit * leniency:
            believed = confidence >= standard.confidence and _in_view(landmarks, picture)
            if believed and (confidence > _BEYOND_DOUBT or not _is_phantom(picture, crop)):
                skin = unwrap(pixels, given, landmarks, picture.shape)
                return Face(landmarks, confidence, box, skin, crop, _look(pixels, given, crop))
            break
    return None


def righted(picture: Picture, face: Face, found_as: Candidate | None = None) -> Face:
    """Return `face`, or the true face in its place if that lies another way up.

    Shown a face upside down, the mesh draws another on it, with its mouth on the forehead. It is far less
    sure of that one than of the true one.
    """

    def confirms(seen: Candidate) -> bool:
        return seen.score > _PLAINLY_SEEN and face.crop.misfit(seen.crop) < SAME_PLACE

    is_upright = math.cos(face.crop.angle) > math.cos(math.pi / 4)
    if is_upright and (face.confidence > _SURELY_UPRIGHT or (found_as and confirms(found_as))):
        return face
    if any(map(confirms, second_opinions(picture, face.crop))):
        return face
    crops = [face.crop._replace(angle=face.crop.angle + turn) for turn in _TURNS]
    # The true face may lie too far from the false one for the mesh to find it alone.
    crops += [seen.crop for seen in second_opinions(picture, crops[1]) if seen.score > _PLAINLY_SEEN]
    rivals = (settle(picture, crop, NEW) for crop in crops)
    rival = max(filter(None, rivals), key=lambda rival: rival.confidence, default=face)
    is_turned = abs(math.remainder(rival.crop.angle - face.crop.angle, math.tau)) > math.pi / 4
    return rival if is_turned and (1 - rival.confidence) * _CLEAR_LEAD < 1 - face.confidence else face


def holds_in_a_mirror(picture: Picture, face: Face) -> bool:
    """Return whether the mesh finds the same face in the mirror image. One that it made up seldom is."""
    if face.confidence > _BEYOND_DOUBT:
        return True
    landmarks, confidence = networks.mesh().read(sample(picture, face.crop, SIDE)[:, ::-1].copy(), _WHOLE)
    reflected = landmarks[list(MESH_478.mirror), :2] * (-1, 1) + (SIDE - 1, 0)
    gaps = cv2.transform(reflected[None], face.crop.placement(SIDE))[0] - face.landmarks[:, :2]
    return confidence > _MIRRORED.confidence and np.hypot(*gaps.T).mean() < _MIRRORED.misfit * face.crop.size


def second_opinions(picture: Picture, crop: Crop) -> list[Candidate]:
    """Return what the detector makes of a close view around `crop`."""
    return networks.detector(NEAR)(picture, crop._replace(size=_CLOSE_VIEW * crop.size))


def _is_phantom(picture: Picture, crop: Crop) -> bool:
    """Whether the detector sees the face off to one side. The mesh can draw one on a profile's cheek."""
    seen = [opinion.crop for opinion in second_opinions(picture, crop) if opinion.score > _SEEN]
    nearest = min(map(crop.distance, seen), default=0)
    return _DISAGREEMENT[0] < nearest < _DISAGREEMENT[1]


def _in_view(landmarks: Floats, picture: Picture) -> bool:
    """Whether the eyes, nose and mouth are in the picture. The mesh makes up what is not."""
    height, width = picture.shape[:2]
    return all(0 <= x < width and 0 <= y < height for x, y, _ in landmarks.take(_FEATURES, 0).tolist())


def _look(pixels: Pixels, given: Crop, fitting: Crop) -> Pixels:
    """Return a thumbnail of the crop that fits the face, from the `pixels` of the one that was given."""
    # Halving averages four pixels. Twice, it is three times as fast as OpenCV's average of sixteen.
    small = cv2.resize(cv2.resize(pixels, (2 * _LOOK_SIDE,) * 2), (_LOOK_SIDE,) * 2)
    return sample(np.asarray(small, np.uint8), fitting.within(given, _LOOK_SIDE), _LOOK_SIDE)
