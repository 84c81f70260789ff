"""The report: one HTML file that holds its data, its style and its script, and needs no network."""

import base64
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.resources import files
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote

import numpy as np

from mien.arrays import Floats, Integers
from mien.errors import InputError, UsageError
from mien.faces.facs import ACTION_UNITS, MAX_INTENSITY, PRESENT
from mien.io.manifest import Recording
from mien.io.outputs import PathLike, check_suffix, claim, whole_file
from mien.report import palette
from mien.report.faces import STEPS, Shapes, photo_of_face
from mien.report.page_data import (
    FIXED_CHANNELS,
    MISSING,
    PAGE_STATUSES,
    Channel,
    FaceSeries,
    TimeAxis,
    measured_channels,
    pack,
    with_times_in_order,
)
from mien.report.summaries import Summaries
from mien.sources import Kind, kind_of
from mien.stats.selection import OTHER, SUBJECT, find_people
from mien.stats.summary import summarize_recording
from mien.table import Table, TableLike, read_recordings
from mien.table.schema import BOX

SUFFIXES = (".html", ".htm")

# What the whole page keeps before the longest recordings are thinned. An hour at 30 frames/s stays whole.
MAX_ROWS = 2**17
MAX_SHAPES = 2**13

WELL_READ = 0.8  # a recording with a smaller share of its frames read, or read in full, needs a look
MAX_MISSING_SECONDS = 1.0  # and so does one that lacks more than this

_SCRIPTS = ("data.js", "face.js", "timeline.js", "recording.js", "study.js")
# Only these are read, to save memory. `expression` brings the probabilities with it.
_COLUMNS = (*(c.name for c in FIXED_CHANNELS), "expression", "error", "model", "baseline", "baseline_source")
_MEDIA: dict[Kind | None, str] = {Kind.VIDEO: "video", Kind.PHOTO: "photo"}


def write_report(
    table: TableLike, path: PathLike, photos: PathLike | None = None, *, overwrite: bool = False
) -> None:
    """Write a table as one HTML page that works offline.

    The page shows each recording over time, and sums up a study by any of its columns. It plays a source
    video that lies where the page can find it, but it holds no picture of anyone unless `photos` is given.

    Parameters
    ----------
    table
        What `mien.analyze` returned, or the path of its file. Faces are drawn if it has landmarks.
    path
        The .html file to write.
    photos
        The folder that the table's sources are relative to. With it, the page holds a small picture of
        each face.
    overwrite
        Whether to replace a file that is not an earlier report.

    Examples
    --------
    >>> table = mien.analyze(sample, landmarks=True)
    >>> mien.write_report(table, "report.html")
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"path must be the name of an .html file, not {type(path).__name__}.")
    check_suffix(path, SUFFIXES)
    table_file = Path(table) if isinstance(table, str | os.PathLike) else None
    with claim([(path, "report")], [table_file], overwrite=overwrite):
        report = Report(Path(path), [table_file.parent] if table_file else [], photos)
        for recording in read_recordings(table, _COLUMNS, shapes=True):
            report.add(recording)
        if not len(report):
            cause = "the table has no rows"
            raise InputError(table_file, cause) if table_file else UsageError(f"{cause}.")
        report.write()


@dataclass
class _NeutralShape:
    """The weighted sum of the faces, turned to the front, that one neutral was taken from."""

    total: Floats
    weight: float = 0.0


class Report:
    """Collects recordings one at a time, and keeps only what the page will hold."""

    def __init__(self, path: Path, folders: Sequence[Path] = (), photos: PathLike | None = None) -> None:
        """Begin the page at `path`. Sources are looked for in `photos`, here, in `folders`, and beside it."""
        self._path, self._photos = path, None if photos is None else Path(photos)
        self._folders = [*filter(None, [self._photos]), Path(), *folders, path.parent]
        self._recordings: list[dict[str, Any]] = []
        self._manifests: list[dict[str, str]] = []
        self._series: list[tuple[dict[str, Any], FaceSeries]] = []
        self._channels: dict[Channel, int] = {}
        self._models: set[str] = set()
        self._neutral_shapes: dict[object, _NeutralShape] = {}
        self._summaries = Summaries()
        self._rows = _Budget(MAX_ROWS, lambda series: len(series.frames), FaceSeries.thin_rows)
        self._shapes = _Budget(MAX_SHAPES, lambda series: len(series.shapes or ()), FaceSeries.thin_shapes)

    def __len__(self) -> int:
        return len(self._recordings)

    def add(self, table: Table, listed: Recording | None = None) -> None:
        """Add the table of one recording. `listed` is its row of the manifest, where that is still known."""
        table, moved_times = with_times_in_order(table)
        file = self._find(table.source, listed.path if listed else None)
        failed = table.text("status").isin("error")
        errors = [
            cause or "the cause is not in the table" for cause in table.text("error")[failed].distinct()
        ]
        full_length = _full_length(file, errors, listed)
        # Past damage a video is read on to its end. Any other failure loses the rest.
        cut_short = any("damaged near" not in cause for cause in errors)
        axis = TimeAxis.from_table(table, cut_short, full_length)
        people = summarize_recording(table)
        first_row = self._summaries.add(people)
        frames, seconds = people[0]["frames"], people[0]["seconds"]
        if full_length and axis.timed:
            seconds = axis.end - axis.span[0]
            frames = max(frames, round(seconds / axis.step))

        def read_share(rows: Integers) -> float | None:
            read = len(np.unique(table.frames[rows[table.has_reading[rows]]]))
            return 0.0 if not read else None if cut_short and not full_length else read / frames

        channels = measured_channels(table)
        sample = Shapes.from_observations(table.shapes) if table.shapes else None
        found = find_people(table)
        faces = []
        for row, person in enumerate(found, first_row):
            for face in person.faces:
                rows, shapes = table.faces[face], sample and sample[np.flatnonzero(sample.faces == face)]
                about = {"id": face, "role": person.role, "summary": row, "read": read_share(rows)}
                about |= self._describe_face(table, rows, len(table.faces) > 1)
                about["neutral"] = self._describe_neutral(table, rows, shapes, listed)
                series = FaceSeries(table, rows, axis, channels, shapes, self._rows.each)
                self._series.append((about, series))
                self._rows.admit(series)
                self._shapes.admit(series)
                faces.append(about)
        subjects = [person.rows for person in found if person.role == SUBJECT]
        share = read_share(np.concatenate(subjects) if subjects else np.arange(len(table)))
        roles = [person.role for person in found]
        self._models.update(filter(None, table.text("model").distinct()))
        carried = [name for name in table.schema.carried if name in table.columns]
        self._manifests.append({name: table.manifest.get(name, "(varies)") for name in carried})
        self._recordings.append(
            {
                "source": table.source,
                "media": self._media(table.source, file),
                "frames": frames,
                "read": share,
                "timed": axis.timed,
                "step": axis.step,
                "span": axis.span,
                "seconds": _or_none(seconds),
                "summary": first_row,
                "counted": float(np.nan_to_num(people[0]["read_share"])),  # its share in a summary
                "channels": [self._channels.setdefault(channel, len(self._channels)) for channel in channels],
                "problems": _problems(table, axis, moved_times, errors, share, roles),
                "faces": sorted(faces, key=lambda about: about["id"]),
            }
        )

    def write(self) -> None:
        """Write the page."""
        from jinja2 import Environment

        style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
        environment = Environment(autoescape=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        page = environment.from_string(_asset("page.html")).stream(
            title=self._recordings[0]["source"] if len(self) == 1 else "Study",
            study=self._study(),
            style=style,
            script=script,
            style_hash=_hash(style),
            script_hash=_hash(script),
        )
        with whole_file(self._path) as draft, draft.open("wb") as file:
            page.dump(file, "utf-8", errors="replace")  # a file's name may not be UTF-8

    def _describe_face(self, table: Table, rows: Integers, has_company: bool) -> dict[str, Any]:
        """Return the frame at which the page opens, when and where the face is, and any photo of it."""
        row = _liveliest(table, rows)
        about: dict[str, Any] = {"opening": int(table.frames[row])}
        if self._photos is not None:
            about["photo"] = photo_of_face(self._photos / table.source, table, row)
        if has_company:
            about["frames"] = table.frames[rows[[0, -1]]].tolist()
            about["times"] = list(map(_or_none, table.number("time")[rows[[0, -1]]]))
            about["box"] = _usual_box(table, rows)
        return about

    def _describe_neutral(
        self, table: Table, rows: Integers, shapes: Shapes | None, listed: Recording | None
    ) -> dict[str, Any]:
        """Return where a face's neutral came from, and add its frames to the drawing of that neutral."""
        row = rows[table.has_reading[rows].argmax()]
        baseline, source = (
            table.text(name)[row : row + 1].to_numpy()[0] for name in ("baseline", "baseline_source")
        )
        about: dict[str, Any] = {"baseline": baseline, "source": source}
        if baseline == "given" and kind_of(Path(source)) is Kind.PHOTO:
            about["media"] = self._media(source, self._find(source, listed.neutral if listed else None))
        weights = np.nan_to_num(table.number("baseline_weight")[rows])
        if weights.any():
            about["frames"] = int(np.count_nonzero(weights))
        if shapes and shapes.views.shape[1] > 1:
            subject = table.manifest.get("subject") if source == "subject" else None
            key = (subject, shapes.views.shape[2]) if subject else len(self._series)
            fronts = shapes.views[:, 1]
            places = np.minimum(np.searchsorted(table.frames[rows], shapes.frames), len(rows) - 1)
            own = weights[places] * fronts.any(axis=(1, 2))
            if subject or own.any():
                neutral = self._neutral_shapes.setdefault(key, _NeutralShape(np.zeros(fronts.shape[1:])))
                neutral.total += np.tensordot(own, fronts, 1)
                neutral.weight += float(own.sum())
                about["shape"] = key
        return about

    def _find(self, source: str, known: Path | None) -> Path | None:
        """Return where a photo or video is now, or None."""
        if kind_of(Path(source)) not in _MEDIA:
            return None
        if known and known.name == Path(source).name:
            return known
        if PureWindowsPath(source).drive.startswith("\\\\"):  # even to look there would contact that machine
            return None
        # Unlike `Path.is_file`, this never raises for a name that the system refuses.
        return next(filter(os.path.isfile, (folder / source for folder in self._folders)), None)

    def _media(self, source: str, file: Path | None) -> dict[str, Any] | None:
        """Return the kind and name of a photo or video, and the ways to it from the page's folder."""
        if not (kind := _MEDIA.get(kind_of(Path(source)))):
            return None
        given = PureWindowsPath(source)  # it takes both kinds of slash
        ways = [] if given.anchor else [given.as_posix()]
        with suppress(ValueError):  # there is no way from one drive to another
            ways[:0] = [Path(os.path.relpath(file, self._path.parent)).as_posix()] if file else []
        return {"kind": kind, "name": given.name, "source": source, "ways": ways}

    def _study(self) -> dict[str, Any]:
        """Return the page's data."""
        columns = list(dict.fromkeys(name for manifest in self._manifests for name in manifest))
        for recording, manifest in zip(self._recordings, self._manifests, strict=True):
            recording["cells"] = [recording["source"], *(manifest.get(name, "") for name in columns)]
        outlines: list[list[list[int]]] = []
        drawn = {key: shape for key, shape in self._neutral_shapes.items() if shape.weight}
        numbers = {key: number for number, key in enumerate(drawn)}
        for about, series in self._series:
            about |= series.packed()
            about["neutral"]["shape"] = numbers.get(about["neutral"].get("shape"))
            if series.shapes:
                if series.shapes.outlines not in outlines:
                    outlines.append(series.shapes.outlines)
                about["outlines"] = outlines.index(series.shapes.outlines)
        media = [recording["media"] for recording in self._recordings]
        _add_addresses(
            list(filter(None, [*media, *(about["neutral"].get("media") for about, _ in self._series)]))
        )
        _flag_odd_baselines(self._recordings)
        labels = [channel.label for channel in self._channels if channel.kind == "expression"]
        colours = iter(palette.label_colours(labels))
        channels = [replace(c, colour=next(colours)) if c.kind == "expression" else c for c in self._channels]
        return {
            "recordings": self._recordings,
            "columns": ["source", *columns],
            "summaries": self._summaries.packed([recording["cells"] for recording in self._recordings]),
            "totals": {
                "frames": sum(recording["frames"] for recording in self._recordings),
                "seconds": sum(recording["seconds"] or 0 for recording in self._recordings),
            },
            "channels": list(map(asdict, channels)),
            "outlines": outlines,
            "neutrals": [pack([np.rint(s.total / s.weight).astype(int).ravel()]) for s in drawn.values()],
            "models": sorted(self._models),
            "statuses": PAGE_STATUSES,
            "colours": {"ink": palette.INK, "accent": palette.ACCENT, "gap": palette.GAP},
            "steps": STEPS,
            "missing": MISSING,
            "present": PRESENT,
            "maxIntensity": MAX_INTENSITY,
        }


class _Budget:
    """Halves what one face may keep, whenever all faces together keep too much."""

    def __init__(
        self, total: int, size: Callable[[FaceSeries], int], thin: Callable[[FaceSeries, int], None]
    ) -> None:
        self._total, self._size, self._thin = total, size, thin
        self._admitted: list[FaceSeries] = []
        self.each, self._used = total, 0

    def admit(self, series: FaceSeries) -> None:
        self._thin(series, self.each)
        self._admitted.append(series)
        self._used += self._size(series)
        while self._used > self._total and self.each > 1:
            self.each //= 2
            for each in self._admitted:
                self._thin(each, self.each)
            self._used = sum(map(self._size, self._admitted))


def _or_none(number: float) -> float | None:
    """Return a number for JSON, which has no NaN."""
    return float(number) if np.isfinite(number) else None


def _full_length(file: Path | None, errors: Sequence[str], listed: Recording | None) -> float | None:
    """Return the time at which a video that was cut short should have ended, if its header is at hand."""
    if file is None or kind_of(file) is not Kind.VIDEO or not any("cut short" in cause for cause in errors):
        return None
    from mien.io.video.reading import duration

    length = duration(file)
    return min(length, listed.end) if length and listed and listed.end else length


def _liveliest(table: Table, rows: Integers) -> int:
    """Return the row in which a face does most, with its eyes open."""
    if len(rows) == 1:
        return int(rows[0])
    activity = np.zeros(len(rows), np.float32)
    for unit in ACTION_UNITS.keys() & table.columns.keys() - {"AU45"}:
        activity += np.nan_to_num(table.number(unit)[rows]) * (-MAX_INTENSITY if unit == "AU43" else 1)
    return int(rows[np.where(table.has_reading[rows], activity.round(3), -np.inf).argmax()])


def _usual_box(table: Table, rows: Integers) -> list[float] | None:
    """Return a face's median box in the picture: the table's own, or else the one around its landmarks."""
    boxes = table.numbers(BOX, rows).T
    if np.isnan(boxes).all() and table.shapes:
        own = table.shapes.faces == table.number("face")[rows[0]]
        points = table.shapes.landmarks[own, :, :2]
        boxes = np.hstack([points.min(axis=1), np.ptp(points, axis=1)])
    boxes = boxes[np.isfinite(boxes).all(axis=1)]
    return np.median(boxes, axis=0).tolist() if len(boxes) else None


def _problems(
    table: Table,
    axis: TimeAxis,
    moved_times: int,
    errors: Iterable[str],
    share: float | None,
    roles: Sequence[str],
) -> list[tuple[str, str]]:
    """Return why a recording needs a look. Each reason has a title that like ones share, and a sentence."""
    sentences = [f"Failed: {cause.rstrip('.')}." for cause in errors]
    problems = [(re.sub(r"\d[\d.,]*\d|\d", "…", sentence[:-1]), sentence) for sentence in sentences]
    status = table.text("status")
    causes: dict[str, Any] = {
        "no face was found": np.count_nonzero(status.isin("no_face")),
        "the face is turned too far or unclear": np.count_nonzero(status.isin("out_of_range")),
        "the frames are missing": axis.missing_length / axis.step,
    }
    cause = max(causes, key=causes.__getitem__)
    if share == 0 and causes[cause]:
        problems.append((f"No reading: {cause}", f"No reading: {cause}."))
    elif share and share < WELL_READ and not problems:
        why = f"; in most others {cause}" if len(roles) == 1 else ""
        sentence = f"Only {int(100 * share + 1e-9)}% of the frames were read{why}."
        problems.append((f"Under {WELL_READ:.0%} of the frames were read", sentence))
    if axis.timed and axis.missing_length > MAX_MISSING_SECONDS:
        problems.append(("Frames are missing", f"{axis.missing_length:.1f} s of frames are missing."))
    covered, read = np.count_nonzero(status.isin("covered")), np.count_nonzero(table.has_reading)
    if read - covered < WELL_READ * read:
        sentence = f"The face is partly covered in {covered / read:.0%} of the frames that were read."
        problems.append(("The face is often covered", sentence))
    if moved_times:
        sentence = (
            f"The time is out of order in {moved_times:,} of the frames, and this page has put it in order."
        )
        problems.append(("Times are out of order", sentence))
    if len(roles) > 1:
        if SUBJECT in roles:
            outcome = "Summaries take only the subject's"
        elif OTHER in roles:
            outcome = "None is clearly the subject's, so a study's summary leaves them out"
        else:
            outcome = "Summaries count each as a person"
        problems.append(("Several faces", f"{len(table.faces)} faces were found. {outcome}."))
    return problems


def _flag_odd_baselines(recordings: Sequence[dict[str, Any]]) -> None:
    """Add a problem to each clip that was read against the population's neutral, unless all of them were."""
    clips = [each for each in recordings if each["frames"] > 1 and each["read"] != 0]
    odd = [
        clip for clip in clips if all(face["neutral"]["baseline"] == "population" for face in clip["faces"])
    ]
    for clip in odd if len(odd) < len(clips) else []:
        sentence = "Unlike the others, it was read against the population's neutral."
        clip["problems"].append(("No neutral of the person's own", sentence))


def _add_addresses(media: Sequence[dict[str, Any]]) -> None:
    """Give each photo or video the addresses at which the page looks for it. All are relative to the page.

    The last is its bare name, unless that is also the name of another source, which may show someone else.
    """
    names = Counter(name for name, _ in {(each["name"], each["source"]) for each in media})
    for each in media:
        each["unique"] = names[each["name"]] == 1
        ways = dict.fromkeys([*each.pop("ways"), *[each["name"]] * each["unique"]])
        each["addresses"] = [f"./{quote(way, errors='surrogateescape')}" for way in ways]


def _asset(name: str) -> str:
    return (files("mien.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    """Return the digest by which the page's policy allows this style or script, and no other."""
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
