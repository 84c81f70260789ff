"""`mien.Analyzer`: the same steps for one live frame at a time, from the past alone."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from pandas import DataFrame

from mien.arrays import Floats, Pixels
from mien.detect import Tracker
from mien.errors import InputError, UsageError
from mien.faces import MESH_478, Observations
from mien.faces.facs import VISIBLE
from mien.io.cores import all_cores
from mien.io.outputs import PathLike
from mien.io.table_writing import SmallFrames
from mien.models.model import Model, Sample
from mien.pipeline.encoding import Encoder, encode
from mien.pipeline.neutral import POPULATION, SAMPLE_FRAMES, Neutral, estimate_neutral, given_neutral
from mien.pipeline.observing import Source, as_recording, observe
from mien.pipeline.options import SMOOTH_SECONDS, Baseline, check_baseline, check_options, describe_settings
from mien.pipeline.people import appearance, best_match, unlikeness
from mien.pipeline.scoring import Roles, roles, score, tabulate
from mien.table.schema import COVERED, OK, Schema
from mien.timeseries.blinks import LiveBlinks
from mien.timeseries.gaps import FrameRate
from mien.timeseries.smoothing import TrailingMean
from mien.timeseries.speech import LiveSpeech

FIRST_ESTIMATE_FRAMES = 30  # of a face, before its neutral is first estimated
ESTIMATE_EVERY_FRAMES = 300  # at the most; the wait grows up to this
FORGET_SECONDS = 300.0  # after which a face that has gone takes no more memory
KEPT_SECONDS = 5.0  # of the latest frames, for `Analyzer.set_neutral`
_MOST_KEPT = 1500  # frames, should the clock stand still


class LiveSmoother:
    """Does for one face's live frames what `scoring.smooth` does for a recording."""

    def __init__(self, role: Roles, seconds: float) -> None:
        self._role, self._seconds = role, seconds
        self._frame, self._time = -2, -math.inf

    def smooth(self, values: Floats, lips: float, lids: float, frame: int, time: float) -> None:
        """Replace the next frame's `values` in place. `lips` and `lids` are from `faces.openings`."""
        role, raw = self._role, values.copy()
        if FrameRate().is_gap(frame - self._frame, time - self._time):
            self._mean, self._roll = TrailingMean(self._seconds), float(raw[role.roll])
            self._blinks, self._speech = LiveBlinks(MESH_478), LiveSpeech(role.leaning(raw))
        self._frame, self._time = frame, time
        raw[role.roll] += 360 * np.round((self._roll - raw[role.roll]) / 360)
        self._roll = float(raw[role.roll])
        values[:] = self._mean.push(raw, time)
        values[role.roll] = math.remainder(values[role.roll], 360)
        values[role.eyelids] = raw[role.eyelids]
        values[role.blink] = self._blinks.push(float(raw[role.blink]), lids, time)
        lips = math.nan if raw[role.mouth_visible] < VISIBLE else lips
        values[role.speaking], lasting = self._speech.push(lips, values[role.probabilities], time)
        if self._seconds:
            values[role.probabilities] = lasting


@dataclass
class _History:
    """What is remembered of one face."""

    smoother: LiveSmoother
    first_time: float
    last_time: float = 0.0
    neutral: Neutral = POPULATION
    seen: int = 0
    due: int = FIRST_ESTIMATE_FRAMES
    stride: int = 1
    sample: list[tuple[Floats, float]] = field(default_factory=list)  # every `stride`th code, and its speech
    latest: deque[tuple[float, Floats]] = field(default_factory=deque)  # times and codes, for `set_neutral`

    def learn(self, codes: Floats, speech: float, model: Model) -> None:
        """Take a frame's codes into the sample, and estimate the neutral again if that is due."""
        if self.seen % self.stride == 0:
            self.sample.append((codes, speech))
        if len(self.sample) > SAMPLE_FRAMES:
            self.sample, self.stride = self.sample[::2], 2 * self.stride
        self.seen += 1
        if self.seen == self.due:
            all_codes, speaking = map(np.array, zip(*self.sample, strict=True))
            sample = Sample(
                all_codes, speaking, np.zeros(len(speaking), int), self.last_time - self.first_time
            )
            self.neutral = estimate_neutral(model, sample, "recording")
            self.due += min(self.seen, ESTIMATE_EVERY_FRAMES)


class Analyzer:
    """Reads one stream of frames as they come.

    A given `neutral` goes to the person whom it shows, or to the first face that is seen alone. Any other
    face is read against the population for its first second or so, and from then on against a neutral
    estimated from its past.

    Parameters
    ----------
    neutral
        The person at rest: a photo, a clip, an RGB array, or anything else that `mien.analyze` takes.
    baseline, smooth, max_faces, model, landmarks
        As for `mien.analyze`.
    source
        The text of the table's `source` column.

    Examples
    --------
    >>> analyzer = mien.Analyzer()
    >>> analyzer.push(np.zeros((480, 640, 3), np.uint8), time=0.0).status[0]
    'no_face'
    """

    def __init__(
        self,
        neutral: "Source | None" = None,
        *,
        baseline: str | None = None,
        smooth: float = SMOOTH_SECONDS,
        max_faces: int | None = None,
        model: Model | PathLike | None = None,
        landmarks: bool = False,
        source: str = "live",
    ) -> None:
        check_baseline(baseline, has_neutral=neutral is not None)
        check_options(smooth, max_faces)
        self._encoder = Encoder(model, max_faces, landmarks)  # type: ignore[arg-type]
        self._model = self._encoder.model_for(MESH_478, has_skin=True)
        if self._model.reads_clips:
            raise UsageError(f"{self._model.name} reads whole clips, so it cannot read live frames.")
        self._given, self._is_claimed = None if neutral is None else self._read_neutral(neutral), False
        self._estimates, self._smooth = baseline != Baseline.POPULATION, smooth
        self._schema = Schema(self._model.labels)
        self._landmark_shape = (MESH_478.size, 3) if landmarks else (0, 0)
        self._constants: dict[str, str | int | None] = {"source": source, "model": self._model.name}
        self._constants |= {"recording": 0, "settings": describe_settings(baseline, smooth, max_faces)}
        self._tracker = Tracker(max_faces)
        self._histories: dict[int, _History] = {}
        self._in_view: list[int] = []
        self._role, self._frames, self._time = roles(self._schema), SmallFrames(), -math.inf

    def push(self, rgb: Pixels, time: float) -> DataFrame:
        """Read the next frame.

        Parameters
        ----------
        rgb
            A (height, width, 3) uint8 RGB picture.
        time
            When it was taken, in seconds. It must never go back.

        Returns
        -------
        pandas.DataFrame
            The table's rows for this frame: one for each face, or one that says that there is none.
        """
        if not self._time <= time < math.inf:
            raise UsageError(f"time must be a number of seconds that never goes back, not {time}.")
        observations = self._tracker.push(rgb, time)
        records = self._encoder.records(observations)
        self._time, self._in_view = float(time), records["face"][records["usable"] > 0].tolist()
        self._histories = {
            face: past for face, past in self._histories.items() if time - past.last_time < FORGET_SECONDS
        }
        for face in self._in_view:
            if face not in self._histories:
                self._histories[face] = _History(LiveSmoother(self._role, self._smooth), self._time)
        self._hand_out_neutral(observations)

        neutrals = {face: past.neutral for face, past in self._histories.items()}
        status, readings = score(records, self._model, neutrals, self._schema)
        for record, state, values in zip(records, status, readings, strict=True):
            if record["usable"]:
                past = self._histories[int(record["face"])]
                if state in (OK, COVERED):
                    lips, lids = record["openings"].tolist()
                    past.smoother.smooth(values, lips, lids, int(record["frame"]), time)
                self._remember(past, record["codes"].copy(), float(values[self._role.speaking]))
        rows = tabulate(records, status, readings, neutrals, self._schema, self._constants)
        return self._frames.make(rows.flattened(self._landmark_shape))

    def set_neutral(
        self, neutral: "Source | None" = None, *, face: int | None = None, seconds: float = 1.0
    ) -> None:
        """Set the neutral while the stream runs.

        Parameters
        ----------
        neutral
            The person at rest, as for the constructor. Without it, the frames that were just pushed are
            taken: ask the person to relax, and then call this.
        face
            The id of the face that it is for. By default, the frames just pushed serve each face in view,
            and a `neutral` goes to whoever it shows.
        seconds
            How much of the past to take, up to 5 seconds.
        """
        if face is not None and face not in self._histories:
            raise UsageError(f"there is no face {face}; the known ones are {list(self._histories)}.")
        if neutral is not None:
            given = self._read_neutral(neutral)
            if face is not None:
                self._histories[face].neutral = given
                return
            for past in self._histories.values():
                past.neutral = POPULATION if past.neutral is self._given else past.neutral
            self._given, self._is_claimed = given, False
            return
        if not 0 < seconds <= KEPT_SECONDS:
            raise UsageError(f"seconds must be more than 0 and at most {KEPT_SECONDS:g}, not {seconds}.")
        histories = [self._histories[each] for each in (self._in_view if face is None else [face])]
        recent = [
            [codes for time, codes in past.latest if time >= self._time - seconds] for past in histories
        ]
        if not recent or not all(recent):
            raise UsageError("no face is in view, so there is nothing to take the neutral from.")
        for past, codes in zip(histories, recent, strict=True):
            past.neutral = Neutral("given", "recording", self._model.given_neutral(np.array(codes)))

    def _hand_out_neutral(self, observations: Observations) -> None:
        """Give the neutral to the person whom it shows, unless someone in view has it already."""
        histories = [self._histories[face] for face in self._in_view]
        if self._given is None or not histories or any(past.neutral is self._given for past in histories):
            return
        match = 0 if len(observations) == 1 and not self._is_claimed else None
        if match is None and (skins := observations.skin) is not None:
            rows = np.flatnonzero(np.isin(observations.faces, self._in_view))
            distances = [unlikeness(appearance(skins[[row]]), self._given.appearance) for row in rows]
            match = best_match(distances, must_be_alike=self._is_claimed)
        if match is not None:
            histories[match].neutral, self._is_claimed = self._given, True

    def _remember(self, past: _History, codes: Floats, speech: float) -> None:
        past.last_time = self._time
        past.latest.append((self._time, codes))
        while past.latest[0][0] < self._time - KEPT_SECONDS or len(past.latest) > _MOST_KEPT:
            past.latest.popleft()
        if self._estimates and past.neutral.baseline != "given":
            past.learn(codes, speech, self._model)

    def _read_neutral(self, source: Source) -> Neutral:
        recording = as_recording(source)
        encoded = encode(
            observe(recording, self._encoder.max_faces, all_cores()), self._encoder, recording.path
        )
        if encoded.rows and encoded.layout != MESH_478:
            raise InputError(
                recording.path, f"live frames have the {MESH_478}, but this has the {encoded.layout}."
            )
        return given_neutral(recording, encoded, self._encoder)
