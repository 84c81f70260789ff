"""dlib's image data sets (.xml). Each picture is a frame, and each box a person of its own."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from mien.arrays import Floats
from mien.faces import Observations
from mien.io.landmarks.frames import Malformed, NoLandmarks, check_count, observations


def read(path: Path) -> Iterator[Observations]:
    size, done, people = 0, 0, itertools.count()
    for frame, picture in enumerate(_pictures(path)):
        boxes = [box for box in picture.iter("box") if box.find("part") is not None]
        if not boxes and not size:
            continue  # told below, once the layout is known
        faces = [_points(box) for box in boxes]
        size = size or check_count(len(faces[0]))
        if other := [len(face) for face in faces if len(face) != size]:
            name = picture.get("file")
            raise Malformed(f"a face in {name} has {other[0]} landmarks, but the first face has {size}")
        for empty in range(done, frame + (not faces)):
            yield observations(np.full((1, size, 2), np.nan), frames=np.array([empty]))
        if faces:
            yield observations(
                np.array(faces),
                frames=np.full(len(faces), frame),
                faces=[next(people) for _ in faces],
                boxes=np.array([_numbers(box, "left", "top", "width", "height") for box in boxes]),
            )
        done = frame + 1
    if not size:
        raise NoLandmarks(path, "found no <box> with <part> landmarks, as dlib writes them")


def _pictures(path: Path) -> Iterator[Element]:
    try:
        with path.open("rb") as file:
            for _, element in iterparse(file):
                if element.tag == "image":
                    yield element
                    element.clear()
    except DefusedXmlException as error:
        raise Malformed("declares XML entities, which mien does not expand") from error
    except (ParseError, LookupError, ValueError) as error:  # the last two: an encoding that expat lacks
        raise Malformed(f"not well-formed XML ({error})") from error


def _points(box: Element) -> Floats:
    # Padded, so that part 2 comes before part 10.
    parts = sorted(box.iter("part"), key=lambda part: part.get("name", "").zfill(8))
    return np.array([_numbers(part, "x", "y") for part in parts])


def _numbers(element: Element, *names: str) -> list[float]:
    try:
        return [float(element.attrib[name]) for name in names]
    except (KeyError, ValueError):
        raise Malformed(f"a <{element.tag}> needs numbers for {', '.join(names)}") from None
