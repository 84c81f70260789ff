// The view of one recording: its shapes and readings at the cursor, beside the timeline.

const UNTIMED_FRAMES_PER_SECOND = 25; // for playing a recording that has no times
const MAX_GAPS_LISTED = 5;
const BASELINE_TEXT = {
  given: "neutral given",
  estimated: "neutral estimated from the recording",
  population: "no neutral of this person's own",
};

let shown = null; // {recording, face, track, timeline, row}
let playing = null; // the animation frame that is waiting

async function showRecording(recording, face = recording.faces[0]) {
  pause();
  const mine = (shown = { recording, face });
  describe(recording, face);
  byId("viewer").hidden = true;
  if (!face) return;
  const track = await loadTrack(recording, face);
  if (shown !== mine) return; // the reader has moved on
  const still = track.frames.length === 1;
  byId("viewer").hidden = false;
  byId("clip").hidden = still;
  byId("still").hidden = !still || !track.channels.some(({ kind }) => kind === "unit");
  byId("scrubber").max = track.frames.length - 1;
  Object.assign(shown, { track, timeline: still ? null : new Timeline(recording, track) });
  shown.timeline?.draw();
  listGaps();
  seek(indexAt(track.frames, face.peak));
}

function describe(recording, face) {
  byId("source").textContent = recording.source;
  const facts = [
    ...recording.columns.filter(([, value]) => value).map(([name, value]) => `${name}: ${value}`),
    recording.frames > 1 && recording.timed && duration(recording.seconds),
    recording.frames > 1 && `${counted(recording.frames, "frame")}, ${percent(recording.read / recording.frames)} read`,
    BASELINE_TEXT[face?.baseline],
  ];
  byId("facts").textContent = facts.filter(Boolean).join("  ·  ");
  byId("notes").textContent = recording.notes.join(" ");
  byId("face-choice").hidden = recording.faces.length < 2;
  fill(byId("face"), recording.faces.map((each) => element("option", { selected: each === face }, each.id)));
  byId("photo").hidden = !face?.photo;
  if (face?.photo) {
    byId("photo").firstChild.src = face.photo;
    byId("photo").lastChild.textContent = `Frame ${face.peak}`;
  }
}

function listGaps() {
  const { recording, face, track } = shown;
  const place = (at) => (recording.timed ? clock(at, 1) : `frame ${at}`);
  const gaps = [];
  track.status.forEach((status, row) => {
    if (status === OK) return;
    if (!row || track.status[row - 1] !== status) gaps.push({ row, status, from: track.at[row] });
    gaps.at(-1).to = track.at[row + 1] ?? track.at[row] + recording.step;
  });
  const longest = gaps.toSorted((a, b) => b.to - b.from - (a.to - a.from)).slice(0, MAX_GAPS_LISTED);
  const links = longest.toSorted((a, b) => a.row - b.row).flatMap(({ row, status, from, to }, index) => {
    const onclick = (event) => (event.preventDefault(), pause(), seek(row));
    const link = element("a", { href: location.hash, onclick }, `${place(from)} to ${place(to)}`);
    return [index ? ", " : "", link, ` (${STATUS_TEXT[status].toLowerCase()})`];
  });
  const more = gaps.length > longest.length ? `, and ${gaps.length - longest.length} shorter stretches. ` : ". ";
  const thinned = face.stride > 1 ? `To keep this page small, it shows one frame in ${face.stride}.` : "";
  fill(byId("gaps"), [...(gaps.length ? ["No reading (hatched): ", ...links, more] : []), thinned]);
}

function seek(row) {
  const { recording, track, timeline } = shown;
  shown.row = byId("scrubber").value = row;
  const frame = `frame ${track.frames[row]}`;
  byId("clock").textContent = recording.timed ? `${clock(track.at[row], 2)}  ·  ${frame}` : frame;
  timeline?.drawCursor(row);
  showShapes();
  showReadings();
}

function showShapes() {
  const { track: { shapes, frames, status }, row } = shown;
  const visible = status[row] === OK || status[row] === OUT_OF_RANGE;
  const before = shapes && indexAt(shapes.frames, frames[row]);
  const index = shapes && before + (shapes.frames[before + 1] - frames[row] < frames[row] - shapes.frames[before]);
  const points = (view, wanted) => (shapes && wanted ? shapePoints(shapes, view, index) : null);
  const absence = STATUS_TEXT[status[row]] || (shapes ? "Not known for this layout" : "No landmarks");
  drawFace(byId("seen"), points(0, visible), shapes?.outlines, study.colours.ink, absence);
  drawFace(byId("front"), points(1, status[row] === OK), shapes?.outlines, study.colours.accent, absence);
  let note = shapes ? "" : "For shapes, run mien analyze with --report or --landmarks.";
  if (shapes && visible && shapes.frames[index] !== frames[row]) note = `The nearest stored shape: frame ${shapes.frames[index]}`;
  byId("shape-note").textContent = note;
}

function showReadings() {
  const { track, row } = shown;
  const readings = (kind) =>
    track.channels
      .filter((channel) => channel.kind === kind)
      .map((channel) => ({ ...channel, value: track.status[row] === OK ? channel.values[row] : NaN }));
  const written = (value, format) => (Number.isNaN(value) ? "–" : format(value));
  const bar = (name, share, background, text) => [
    element("span", {}, name),
    element("div", { className: "bar" }, element("i", { style: { width: `${100 * share || 0}%`, background } })),
    element("output", {}, text),
  ];
  const expressions = readings("expression");
  const likeliest = expressions.reduce((best, each) => (each.value > best.value ? each : best), { value: 0 });
  byId("verdict").textContent = STATUS_TEXT[track.status[row]] || likeliest.label || "";
  fill(byId("probabilities"), expressions.flatMap(({ label, value, colour }) =>
    bar(label, value, colour, written(value, (share) => `${Math.round(100 * share)}%`))));
  fill(byId("units"), shown.timeline ? [] : readings("unit").flatMap(({ name, label, value }) =>
    bar(`${name} ${label}`, value / study.maxIntensity, heat(0.15 + value / study.maxIntensity), written(value, (v) => v.toFixed(1)))));
  fill(byId("angles"), [...readings("angle"), ...readings("gaze")].map(({ label, value }) => {
    const degrees = written(value, (angle) => `${Math.round(angle)}°`.replace("-", "−"));
    return element("div", {}, element("dt", {}, label), element("dd", {}, degrees));
  }));
}

function play() {
  const { recording, track } = shown;
  const from = track.at[shown.row === track.at.length - 1 ? 0 : shown.row];
  const began = performance.now();
  const advance = (now) => {
    const at = from + (Math.max(0, now - began) / 1000) * (recording.timed ? 1 : UNTIMED_FRAMES_PER_SECOND);
    seek(indexAt(track.at, at));
    if (at < track.at.at(-1)) playing = requestAnimationFrame(advance);
    else pause();
  };
  playing = requestAnimationFrame(advance);
  byId("play").textContent = "Pause";
}

function pause() {
  cancelAnimationFrame(playing);
  playing = null;
  byId("play").textContent = "Play";
}

function zoom(factor, at = shown.track.at[shown.row]) {
  shown.timeline.zoom(factor, at);
  const [first, last] = shown.timeline.span;
  seek(indexAt(shown.track.at, clamp(shown.track.at[shown.row], first, last)));
}

function pointAt(event) {
  if (!event.buttons) return;
  const { timeline, track } = shown;
  byId("cursor").setPointerCapture(event.pointerId);
  pause();
  seek(indexAt(track.at, clamp(timeline.at(event.offsetX), ...timeline.span)));
}

byId("play").onclick = () => (playing ? pause() : play());
byId("scrubber").oninput = (event) => (pause(), seek(Number(event.target.value)));
byId("face").onchange = (event) => showRecording(shown.recording, shown.recording.faces[event.target.selectedIndex]);
byId("zoom-in").onclick = () => zoom(2);
byId("zoom-out").onclick = () => zoom(1 / 2);
byId("cursor").onpointerdown = byId("cursor").onpointermove = pointAt;
byId("cursor").onwheel = (event) => {
  if (!event.ctrlKey) return; // a pinch comes as a wheel with Ctrl; a plain wheel scrolls the page
  event.preventDefault();
  zoom(2 ** clamp(-event.deltaY / 100, -1, 1), shown.timeline.at(event.offsetX));
};
window.onresize = () => {
  if (!shown?.track || byId("recording").hidden) return;
  shown.timeline?.draw();
  seek(shown.row);
};
