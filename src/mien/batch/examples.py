"""From a manifest to labelled examples, through the same workers and spools as an analysis."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from mien.arrays import Floats
from mien.batch.inputs import Manifest, neutral_recording
from mien.batch.reading import Batch, Progress, temporary_folder
from mien.batch.spool import landmark_cache, make_private, trim_cache
from mien.errors import InputError, OnProblem
from mien.faces import Observations
from mien.io.manifest import Recording, read_manifest
from mien.models.trained.examples import Dataset, Evidence, Examples, Representation
from mien.models.trained.model import neutral_of
from mien.pipeline.encoding import Encoded, Encoder
from mien.pipeline.people import NoFace, the_one_person
from mien.sources import Kind, files_in, kind_of

Codes = dict[Recording, Floats | InputError]  # of each frame, or why there are none

_LAYOUT_SAMPLE = 1_000  # recordings
_NEARLY_ALL = 0.9  # of the rows; the rest are left out rather than all be treated as the least of them

_representation_for = cache(Representation.for_layout)


class _TrainingEncoder(Encoder):
    """Gives the codes that a model would keep, before there is one."""

    def codes(self, faces: Observations) -> Floats:
        return _representation_for(faces.layout, faces.landmarks.shape[2], faces.skin is not None).encode(
            faces
        )


@dataclass(frozen=True)
class _Row:
    recording: Recording
    clip: Floats
    neutral: Floats | None

    @property
    def evidence(self) -> Evidence:
        return Evidence.CLIP if len(self.clip) > 1 else Evidence(self.neutral is not None)


@dataclass(frozen=True)
class Labelled:
    """The rows of a manifest that can be examples, in an order that does not depend on the manifest's."""

    manifest: Path  # names it in messages
    recordings: list[Recording]
    files: list[Path]  # all that the manifest names, and itself
    fold_by: str  # the column whose values cross-validation keeps apart

    @classmethod
    def from_manifest(
        cls, source: Manifest, tell: Callable[[str], object], fold_by: str = "subject"
    ) -> "Labelled":
        """Check a manifest. A row that is its own neutral has no movement, and is no example."""
        manifest = Path(source if isinstance(source, str | os.PathLike) else "manifest")
        rows = read_manifest(source, tell)
        files = [manifest, *(path for row in rows for path in (row.path, row.neutral) if path)]
        labelled = cls(
            manifest, [row for row in rows if row.label and not row.is_own_neutral], files, fold_by
        )
        for column, cells in [("label", (row.label for row in rows)), (fold_by, map(labelled.group, rows))]:
            if not any(cells):
                raise InputError(manifest, f"it needs a '{column}' column, filled in for each row.")
        if nameless := next((row for row in labelled.recordings if not labelled.group(row)), None):
            raise InputError(manifest, f"{nameless.source} has a label but no {fold_by}.")
        labelled.check_classes(labelled.recordings)
        labelled.recordings.sort(
            key=lambda r: (labelled.group(r), r.label, r.source, r.start or 0, r.end or np.inf)
        )
        return labelled

    def group(self, recording: Recording) -> str:
        """Return a row's cell in the column `fold_by`."""
        cells = {"subject": recording.subject, "path": recording.source}
        cells |= {name.casefold(): cell for name, cell in recording.columns.items()}
        return cells.get(self.fold_by.casefold()) or ""

    def check_classes(self, recordings: Sequence[Recording], among: str = "") -> None:
        """Refuse rows in which some label could not be both learned and tested."""
        groups, unit = defaultdict(set), self.fold_by
        for recording in recordings:
            groups[recording.label].add(self.group(recording))
        if len(groups) < 2:
            cause = f"at least 2 different labels are needed; found {list(groups)}."
            raise InputError(self.manifest, among + cause)
        for label, members in groups.items():
            if len(members) < 2:
                cause = f"the label {label!r} has only one {unit}, {members.pop()}"
                cure = "Add another subject, remove the label, or fold by another column."
                raise InputError(self.manifest, f"{among}{cause}. {cure}")


def read_dataset(
    labelled: Labelled,
    on_skip: OnProblem,
    progress: Progress | None,
    jobs: int | None,
    scheduler: str | None,
    skin: bool,
) -> Dataset:
    """Read the labelled rows of a manifest: with their `skin` if that is wanted, and all are pictures."""
    manifest, recordings = labelled.manifest, labelled.recordings
    neutrals = list(dict.fromkeys(filter(None, map(neutral_recording, recordings))))
    representation, codes = _encode_all([*recordings, *neutrals], progress, jobs, scheduler)
    if representation is None:
        raise InputError(
            manifest, f"none of its files can be used. The first is {next(iter(codes.values()))}"
        )
    representation, codes = _with_skin_if_all_have_it(representation, codes, skin)
    representation, codes = _with_base_if_it_fits(representation, codes)
    rows = _alike(list(_rows(representation, recordings, codes, on_skip)), on_skip)
    labelled.check_classes([row.recording for row in rows], "of the rows that can be used, ")
    return Dataset(
        manifest,
        representation,
        Examples.from_clips(representation, [row.clip for row in rows], [row.neutral for row in rows]),
        np.array([row.recording.label for row in rows]),
        np.array([labelled.group(row.recording) for row in rows]),
        any(row.neutral is not None for row in rows),
        len(recordings) - len(rows),
    )


def _encode_all(
    recordings: Sequence[Recording], progress: Progress | None, jobs: int | None, scheduler: str | None
) -> tuple[Representation | None, Codes]:
    """Return the codes of each recording's main face. The representation is None if no file has a face."""
    codes: Codes = {}
    representations: dict[Recording, Representation] = {}
    # Many small arrays would fragment the heap, and the process would keep their memory during the fit.
    packed, shapes = bytearray(), dict[Recording, tuple[int, int, int]]()  # the first byte, frames and size
    with ExitStack() as stack:
        batch = Batch(recordings, _TrainingEncoder(), _spool_folder(recordings, scheduler, stack), reuse=True)
        stack.enter_context(batch.running(jobs, scheduler, progress))
        for recording in recordings:
            try:
                clip = _main_codes(recording, encoded := batch.spool(recording))
                shapes[recording] = len(packed), len(clip), clip.shape[1]
                packed += clip.data
                representations[recording] = _representation_for(encoded.layout, encoded.landmark_shape[1])
            except InputError as error:
                codes[recording] = error.with_traceback(None)
    codes |= {r: np.ndarray(shape, np.float32, packed, first) for r, (first, *shape) in shapes.items()}
    return _common_representation(representations), codes


def _spool_folder(recordings: Sequence[Recording], scheduler: str | None, stack: ExitStack) -> Path:
    """Return the user's cache if faces must be found, since that takes far longer than reading landmarks."""
    files = (file for r in recordings for file in (files_in(r.path)[:1] if r.path.is_dir() else [r.path]))
    if not scheduler and any(kind_of(file) is not Kind.LANDMARKS for file in files):
        with suppress(OSError):  # a cache that cannot be written costs only time
            make_private(folder := landmark_cache().absolute())
            if os.access(folder, os.W_OK):
                stack.callback(trim_cache)
                return folder
    return stack.enter_context(temporary_folder(scheduler))


def _main_codes(recording: Recording, encoded: Encoded) -> Floats:
    if encoded.error:
        raise InputError(recording.path, encoded.error)
    faces = the_one_person(recording, encoded.faces)
    records = np.concatenate([block for face in faces for block in encoded.blocks(face)])
    return np.asarray(records["codes"][np.argsort(records["frame"], kind="stable")])


def _common_representation(representations: dict[Recording, Representation]) -> Representation | None:
    kinds = {
        recording: f"{representation.layout} in {representation.dimensions}-D"
        for recording, representation in representations.items()
    }
    if not kinds:
        return None
    usual = Counter(kinds.values()).most_common(1)[0][0]
    example = next(recording for recording, kind in kinds.items() if kind == usual)
    for recording, kind in kinds.items():
        if kind != usual:
            raise InputError(
                recording.path,
                f"it has the {kind}, but {example.source} has the {usual}. One model reads one layout.",
            )
    return representations[example]


def _with_skin_if_all_have_it(
    representation: Representation, codes: Codes, wanted: bool
) -> tuple[Representation, Codes]:
    clips = {recording: clip for recording, clip in codes.items() if not isinstance(clip, InputError)}
    shapes = {recording: representation.without_skin(clip) for recording, clip in clips.items()}
    if wanted and all(clip.shape != shapes[recording].shape for recording, clip in clips.items()):
        return _representation_for(representation.layout, representation.dimensions, True), codes
    return representation, codes | shapes


def _with_base_if_it_fits(representation: Representation, codes: Codes) -> tuple[Representation, Codes]:
    """68 points need not be iBUG's. In any other order, they train without the default model."""
    clips = [clip for clip in codes.values() if not isinstance(clip, InputError)]
    middles = np.array([clip[len(clip) // 2] for clip in clips[:: 1 + len(clips) // _LAYOUT_SAMPLE]])
    if representation.base is None or representation.measurable(middles).mean() > 0.5:
        return representation, codes
    seen = {
        r: clip if isinstance(clip, InputError) else clip[:, : representation.seen_size]
        for r, clip in codes.items()
    }
    return replace(representation, base=None, mirror=representation.mirror[:0]), seen


def _rows(
    representation: Representation, recordings: Sequence[Recording], codes: Codes, on_skip: OnProblem
) -> Iterator[_Row]:
    def frames(recording: Recording) -> Floats:
        clip = codes[recording]
        if isinstance(clip, InputError):
            raise clip
        if not (usable := representation.measurable(clip)).any():
            raise NoFace(recording.path, "its face is turned too far, covered or unclear, or has no shape.")
        return clip if usable.all() else clip[usable]

    neutral = cache(lambda shown_in: neutral_of(representation, frames(shown_in)))
    for recording in recordings:
        try:
            shown_in = neutral_recording(recording)
            row = _Row(recording, frames(recording), neutral(shown_in) if shown_in else None)
        except InputError as error:
            is_neutral = recording.neutral != recording.path and Path(error.path) == recording.neutral
            if is_neutral:
                error = type(error)(recording.path, f"its neutral cannot be used. {error}")
            on_skip(error.with_traceback(None))  # whoever keeps a traceback keeps every row's codes
        else:
            yield row


def _alike(rows: list[_Row], on_skip: OnProblem) -> list[_Row]:
    """Leave out the few stills among clips, or the few without a neutral."""
    for evidence in (Evidence.CLIP, Evidence.NEUTRAL):
        if sum(row.evidence >= evidence for row in rows) >= _NEARLY_ALL * len(rows):
            for row in rows:
                if row.evidence < evidence:
                    on_skip(
                        NoFace(
                            row.recording.path,
                            f"it is a lone still, and the other rows are {evidence.plural}.",
                        )
                    )
            return [row for row in rows if row.evidence >= evidence]
    return rows
