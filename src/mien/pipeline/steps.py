"""The steps from a recording to its rows, in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mien.arrays import Integers
from mien.errors import MienError
from mien.io.cores import map_ahead
from mien.io.manifest import Recording
from mien.pipeline.encoding import BLOCK_ROWS, Encoded, Encoder, Records, encode
from mien.pipeline.neutral import Neutrals
from mien.pipeline.observing import observe
from mien.pipeline.scoring import error_row, manifest_cells, only, reach, score, smooth, tabulate
from mien.table.schema import Schema
from mien.table.table import Table
from mien.timeseries.gaps import FrameRate

_MOST_THREADS = 4  # more would only wait for the writer
_MARGIN_ROWS = 64  # the first guess at how many rows beyond a block its smoothing needs


@dataclass(frozen=True)
class Pipeline:
    """What all recordings of one analysis share."""

    encoder: Encoder
    neutrals: Neutrals
    schema: Schema
    smooth: float  # seconds
    settings: str  # for the table's column of that name
    threads: int
    tell: Callable[[str], object]  # is told of each problem that does not stop a recording


class Measurement(NamedTuple):
    """A recording's codes, and a function that yields its rows, a block at a time, whenever it is called."""

    encoded: Encoded
    blocks: Callable[[], Iterator[Table]]


def measure(recording: Recording, number: int, pipeline: Pipeline, encoded: Encoded | None) -> Measurement:
    """Measure one recording. If it fails, its last row says why.

    For files, `batch` has done the first two steps ahead, in worker processes, and they come as `encoded`.
    """
    encoder, schema = pipeline.encoder, pipeline.schema
    cells: dict[str, str | int | None] = {"source": recording.source, **manifest_cells(recording)}
    cells |= {"recording": number, "settings": pipeline.settings}

    if encoded is None:
        observations = observe(recording, encoder.max_faces, pipeline.threads)  # 1. Observe
        encoded = encode(observations, encoder, recording.path)  # 2. Encode

    def readings() -> Iterator[Table]:
        subject = pipeline.neutrals.subject_of(recording, encoded)
        neutrals = pipeline.neutrals.find(recording, encoded, subject)  # 3. Find the neutral
        if not subject and encoded.faces:
            _say_why_nobody_is_the_subject(recording, encoded, pipeline)
        model, opening = encoder.model_for(encoded.layout, encoded.has_skin), encoded.read(0, BLOCK_ROWS)
        rate = FrameRate.measure(opening["frame"], opening["time"]) if len(opening) > 1 else FrameRate()
        size = encoded.rows if model.reads_clips else BLOCK_ROWS

        def block(start: int) -> Table:
            own: Integers
            if len(opening) == encoded.rows:  # which spares each photo of a folder a second read
                records, own = opening, np.arange(encoded.rows)
            else:
                records, own = _with_margins(encoded, start, start + size, reach(pipeline.smooth))
            if recording.position is not None:
                records, kept = only(records, subject)
                own = own[kept[own]]
            status, values = score(records, model, neutrals, schema)  # 4. Score
            smooth(values, status, records, rate, encoded.layout, schema, pipeline.smooth)  # 5. Smooth
            constants = cells | {"model": model.name}
            return tabulate(records[own], status[own], values[own], neutrals, schema, constants, id(encoded))

        starts = range(0, encoded.rows, size)
        return filter(len, map_ahead(block, starts, min(pipeline.threads, len(starts), _MOST_THREADS)))

    def blocks() -> Iterator[Table]:
        error = encoded.error
        if encoded.is_other_text:
            error = f"{error}. If it is a manifest, give it as one."
        try:
            yield from readings() if encoded.rows else ()
        except MienError as problem:
            error = str(problem)
        if error:
            yield error_row(error, schema, cells)

    return Measurement(encoded, blocks)


def _say_why_nobody_is_the_subject(recording: Recording, encoded: Encoded, pipeline: Pipeline) -> None:
    if recording.position is not None:
        pipeline.tell(f"{recording.source}: no face was found at the given position.")
    elif pipeline.neutrals.is_personal(recording):
        pipeline.tell(
            f"{recording.source}: {len(encoded.faces)} faces share it, and mien cannot tell which is the "
            "subject's. Each is read against a baseline of its own. A position would say which is meant."
        )


def _with_margins(encoded: Encoded, start: int, stop: int, seconds: float) -> tuple[Records, Integers]:
    """Return a block with `seconds` more on either side, and which of those rows are the block's own."""
    margin = _MARGIN_ROWS
    while True:
        before = min(margin, start)
        records = encoded.read(start - before, stop + margin)
        times = records["time"]
        short_before = before < start and 0 < times[before] - times[0] < seconds
        short_after = stop + margin < encoded.rows and 0 < times[-1] - times[-1 - margin] < seconds
        if not (short_before or short_after):
            return records, np.arange(before, min(before + stop - start, len(records)))
        margin *= 2
