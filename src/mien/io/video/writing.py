"""Writing H.264 video, with each frame at its own time."""

import os
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from mien.arrays import Pixels
from mien.errors import UsageError
from mien.io.atomic import whole_file

SUFFIXES = (".mp4", ".mov", ".mkv")

_TICKS = 120_000  # a second; the usual frame rates, NTSC's too, fall on whole ticks
_BT709, _LIMITED_RANGE = 1, 1


def write_video(
    path: str | os.PathLike[str],
    frames: Iterable[tuple[float, Pixels]],
    fps: float | Fraction = 30,
    crf: int = 20,
    preset: str = "veryfast",
) -> None:
    """Write `(seconds, rgb)` frames of one size, whole or not at all.

    `fps` is only the nominal rate, and gives the last frame its length. A lower `crf` is a finer picture.
    """
    if Path(path).suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: a video is written as {', '.join(SUFFIXES)}.")
    with whole_file(path) as draft, av.open(f"file:{draft.absolute()}", "w") as container:
        options = {"crf": str(crf), "preset": preset}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options=options)
        codec = stream.codec_context
        codec.time_base = stream.time_base = Fraction(1, _TICKS)
        codec.colorspace, codec.color_range, codec.thread_type = _BT709, _LIMITED_RANGE, "AUTO"
        codec.max_b_frames = 0  # with them, MP4 gives a video of uneven frame times the wrong length
        converter, stamp = av.video.reformatter.VideoReformatter(), -1

        def store(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = round(_TICKS / fps)
                container.mux(packet)

        for time, rgb in frames:
            frame = av.VideoFrame.from_ndarray(_even(rgb), format="rgb24")
            if stamp < 0:
                stream.width, stream.height = frame.width, frame.height
            frame = converter.reformat(
                frame, format="yuv420p", dst_colorspace="ITU709", dst_color_range=_LIMITED_RANGE
            )
            frame.pts = stamp = max(round(time * _TICKS), stamp + 1)
            frame.time_base = codec.time_base
            store(frame)
        store(None)


def _even(rgb: Pixels) -> Pixels:
    """Repeat the last row or column where there is an odd number, which H.264 cannot hold."""
    rows, columns = rgb.shape[0] % 2, rgb.shape[1] % 2
    return np.pad(rgb, ((0, rows), (0, columns), (0, 0)), mode="edge") if rows or columns else rgb
