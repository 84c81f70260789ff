"""A video with its landmarks and readings drawn on it."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.errors import InputError
from mien.faces import MESH_478
from mien.faces.facs import ACTION_UNITS, MAX_INTENSITY, POSE, PRESENT, VISIBILITY, VISIBLE
from mien.io.cores import all_cores
from mien.io.outputs import PathLike
from mien.io.video.reading import frame_rate, read_frames
from mien.io.video.writing import Sound, write_video
from mien.report.faces import TIME_SLACK
from mien.table import Table
from mien.table.schema import BOX, SPEAKING

_WHITE, _GREY, _GREEN, _AMBER = (255, 255, 255), (175, 175, 175), (110, 235, 190), (255, 190, 80)
_LINES_A_PICTURE = 24  # of text, down its shorter side
_SMALLEST_LINE = 11  # pixels
_PANEL_WIDTH = 9.5  # lines
_THICKER_EVERY = 400  # pixels of a face's height
_PANEL_LINES = 8
_SUBPIXEL_BITS = 4
_FIRST_IRIS_POINT = 468
_REGIONS = {
    "brows": {*MESH_478.regions["brow"]},
    "eyes": {*MESH_478.regions["eye"], *range(_FIRST_IRIS_POINT, MESH_478.size)},
    "mouth": {*MESH_478.regions["mouth"]},
}

Box = tuple[float, ...]  # x, y, width, height


class _Row(NamedTuple):
    frame: int
    status: str
    expression: str  # empty where there is none
    numbers: dict[str, float]
    landmarks: Floats  # (478, 2)

    @property
    def hidden(self) -> list[str]:
        """The regions that something covers. The mesh only guesses their points."""
        regions = _REGIONS if self.status == "covered" else ()
        return [region for region in regions if self.numbers[f"{region}_visible"] < VISIBLE]


class _Line(NamedTuple):
    text: str
    colour: tuple[int, int, int] = _WHITE
    bar: float = 0.0  # the share of the panel's width that is filled behind the text


def write_overlay(video: PathLike, tables: Iterable[Table], output: PathLike) -> None:
    """Write the frames of `video` that `tables` cover, at their own times and with their sound.

    `tables` hold that video's consecutive rows, with landmarks. An excerpt starts at 0 s.
    """
    rows = _rows(tables)
    first = next(rows, None)
    if first is None:
        raise InputError(video, "none of its frames could be read, so there is nothing to draw on.")
    start = first.numbers["time"] if first.frame else 0.0
    frames = _drawn(video, itertools.chain([first], rows), start)
    write_video(output, frames, frame_rate(video), sound=Sound(video, start))


def _rows(tables: Iterable[Table]) -> Iterator[_Row]:
    for table in tables:
        names = ["time", "face", "speaking", *BOX, *VISIBILITY, *POSE, *ACTION_UNITS]
        names += table.schema.probabilities
        numbers = np.transpose([table.number(name) for name in names])
        status, expression = table.text("status").to_numpy(), table.text("expression").to_numpy()
        for row in np.flatnonzero(status != "error"):
            cells = dict(zip(names, numbers[row].tolist(), strict=True))
            yield _Row(
                int(table.frames[row]), status[row], expression[row], cells, table.landmarks[row, :, :2]
            )


def _drawn(video: PathLike, rows: Iterator[_Row], start: float) -> Iterator[tuple[float, Pixels]]:
    frames = read_frames(video, start - TIME_SLACK if start else None, threads=all_cores())
    with suppress(InputError):  # damage has its row in the table; what did decode is still worth seeing
        for number, faces in itertools.groupby(rows, lambda row: row.frame):
            frame = next((frame for frame in frames if frame.number >= number), None)
            if frame is None:
                return
            rgb = frame.picture.rgb()
            _draw(rgb, [row for row in faces if row.status != "no_face"], f"{frame.time:.2f} s")
            yield frame.time - start, rgb


def _draw(rgb: Pixels, faces: list[_Row], clock: str) -> None:
    line = round(max(min(rgb.shape[:2]) / _LINES_A_PICTURE / max(len(faces), 1) ** 0.35, _SMALLEST_LINE))
    boxes = [tuple(face.numbers[name] for name in BOX) for face in faces]
    for face, box in zip(faces, boxes, strict=True):
        fixed = np.rint(face.landmarks * 2**_SUBPIXEL_BITS).astype(np.int32)
        hidden = {point for region in face.hidden for point in _REGIONS[region]}
        outlines = [fixed[list(points)] for points in MESH_478.outlines if points[0] not in hidden]
        colour = _AMBER if face.status == "out_of_range" else _GREEN
        cv2.polylines(
            rgb, outlines, False, colour, 1 + int(box[3] / _THICKER_EVERY), cv2.LINE_AA, _SUBPIXEL_BITS
        )
    taken = list(boxes)
    for face, box in zip(faces, boxes, strict=True):
        taken.append(_room_beside(box, taken, line, rgb))
        _panel(rgb, _caption(face), taken[-1], line, _PANEL_WIDTH)
    note = clock if faces else f"{clock}  no face"
    _panel(rgb, [_Line(note, _GREY)], (0, max(len(rgb) - line, 0)), line, len(note) / 2)


def _caption(face: _Row) -> list[_Line]:
    """Return the lines of the panel beside a face."""
    numbers = face.numbers
    name = f"face {int(numbers['face'])}"
    if face.status == "out_of_range":
        return [_Line(f"{name}   out of range", _AMBER)]
    if face.expression:
        probability = numbers[f"p_{face.expression}"]
        lines = [_Line(f"{name}   {face.expression} {probability:.0%}", _WHITE, probability)]
    else:
        lines = [_Line(f"{name}   {face.hidden[0] if len(face.hidden) == 1 else 'partly'} covered", _AMBER)]
    if all(math.isfinite(numbers[angle]) for angle in POSE):
        lines.append(_Line("  ".join(f"{angle} {round(numbers[angle])}" for angle in POSE), _GREY))
    if numbers["speaking"] >= SPEAKING:
        lines.append(_Line("speaking", _GREY))
    present = [unit for unit in ACTION_UNITS if numbers[unit] >= PRESENT]
    strongest = sorted(sorted(present, key=lambda unit: -numbers[unit])[: _PANEL_LINES - len(lines)])
    return lines + [
        _Line(f"{unit} {ACTION_UNITS[unit]}", _WHITE, numbers[unit] / MAX_INTENSITY) for unit in strongest
    ]


def _room_beside(face: Box, taken: list[Box], line: int, rgb: Pixels) -> Box:
    """Return the place for a panel that covers the least: to the left, to the right, below or above."""
    x, y, face_width, face_height = face
    width, height = _PANEL_WIDTH * line, _PANEL_LINES * line
    middle = x + (face_width - width) / 2
    corners = [
        (x - line - width, y),
        (x + face_width + line, y),
        (middle, y + face_height + line),
        (middle, y - line - height),
    ]
    corners_in_view = np.minimum(corners, (rgb.shape[1] - width, len(rgb) - height)).clip(0)
    starts, sizes = np.hsplit(np.array(taken), 2)
    overlaps = np.minimum(corners_in_view[:, None] + (width, height), starts + sizes) - np.maximum(
        corners_in_view[:, None], starts
    )
    left, top = corners_in_view[overlaps.clip(0).prod(axis=2).sum(axis=1).argmin()]
    return left, top, width, height


def _panel(rgb: Pixels, lines: list[_Line], place: Box, line: int, lines_wide: float) -> None:
    left, top, width = round(place[0]), round(place[1]), round(lines_wide * line)
    for number, (text, colour, bar) in enumerate(lines):
        strip = rgb[top + number * line : top + (number + 1) * line, left : left + width]
        if strip.size:
            strip >>= 2
            strip[1:, : round(bar * width)] += np.array(_GREEN, np.uint8) // 3
            origin, font = (line // 4, round(0.75 * line)), cv2.FONT_HERSHEY_SIMPLEX
            (text_width, _), _ = cv2.getTextSize(_plain(text), font, line / 40, 1)  # wider before OpenCV 5
            scale = line / 40 * min((width - origin[0] - 1) / max(text_width, 1), 1)
            cv2.putText(strip, _plain(text), origin, font, scale, colour, 1 + line // 36, cv2.LINE_AA)


def _plain(text: str) -> str:
    """Return `text` in ASCII, which is all that OpenCV's font is sure to have."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return "".join(letters).encode("ascii", "replace").decode()
