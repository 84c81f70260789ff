import cv2
import pytest

from mien.io.photo import read_photo


@pytest.fixture(scope="session")
def portrait(data):
    """Return a London Set photo, cut to the head and scaled to `height` pixels."""

    def portrait(person="001", height=200, view="neutral_front"):
        head = read_photo(data / "london" / "photos" / f"{person}_{view}.jpg")[100:600, 140:540]
        return cv2.resize(head, (height * 4 // 5, height), interpolation=cv2.INTER_AREA)

    return portrait
