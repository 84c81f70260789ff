// The report's data, its address, and the tools that every view needs. Users' text only ever becomes text nodes.

const byId = (id) => document.getElementById(id);

// An old browser should say what is wrong, and not show half a page.
const showFault = (cause) => (byId("fault").textContent = `This page met an error, and may be incomplete: ${cause}`);
addEventListener("error", (event) => showFault(event.message));
addEventListener("unhandledrejection", (event) => showFault(event.reason));
addEventListener("securitypolicyviolation", (event) => showFault(`${event.blockedURI} was blocked`));

const study = JSON.parse(byId("data").textContent);
const [OK, COVERED, OUT_OF_RANGE] = ["ok", "covered", "out_of_range"].map((name) => study.statuses.indexOf(name));
const STATUS_TEXT = study.statuses.map((name) => ({
  no_face: "No face",
  out_of_range: "Turned too far or unclear",
  error: "Could not be read",
  covered: "Partly covered",
  missing: "Frames missing",
})[name] ?? "");
const QUIET = "#596276";
const ADDRESS_DELAY = 400; // ms; Safari refuses a page that changes its address more often

const isRead = (status) => status === OK || status === COVERED;
const ofKind = (channels, kind) => channels.filter((channel) => channel.kind === kind);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const percent = (share) => `${Math.round(100 * share)}%`;
const readShare = (share) => (share === null ? "unknown" : `${Math.floor(100 * share + 1e-3)}%`); // 100% means all
const grouped = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const written = (value, format) => (Number.isFinite(value) ? format(value) : "–");
const decimals = (count) => (value) => value.toFixed(count);

function element(tag, properties = {}, ...children) {
  const { style, attributes = {}, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  Object.assign(node.style, style);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

const linkButton = (onclick, properties, ...children) =>
  element("button", { type: "button", className: "link", onclick, ...properties }, ...children);
const legendOf = (channels) =>
  channels.map(({ label, colour }) => element("span", {}, element("i", { style: { background: colour } }), label));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function clock(seconds, places = 0) {
  const total = Number(Math.abs(seconds).toFixed(places));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const rest = (total % 60).toFixed(places).padStart(places ? places + 3 : 2, "0");
  return `${seconds < 0 ? "−" : ""}${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${rest}`;
}

const duration = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : clock(seconds));

// From white at 0 to deep indigo at 1.
function heat(share) {
  const stops = [[247, 248, 252], [208, 212, 246], [137, 139, 226], [74, 71, 196], [45, 39, 139], [24, 19, 80]];
  const place = clamp(share, 0, 1) * (stops.length - 1);
  const low = Math.min(Math.floor(place), stops.length - 2);
  return `rgb(${stops[low].map((value, i) => Math.round(value + (stops[low + 1][i] - value) * (place - low)))})`;
}

// Size a canvas for the screen's pixels, and return its context in CSS pixels.
function surface(canvas) {
  const box = canvas.getBoundingClientRect();
  const [width, height] = [Math.round(box.width), Math.round(box.height)];
  const scale = Math.max(2, Math.ceil(devicePixelRatio)); // whole, for no seams between columns; 2 prints well
  Object.assign(canvas, { width: width * scale, height: height * scale });
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.lineJoin = pen.lineCap = "round";
  return { pen, width, height };
}

// The last index whose value is at most `value`, or 0.
function indexAt(values, value) {
  let [low, high] = [0, values.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (values[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

// The address holds all that the reader has chosen, as in #12?face=1&t=4.2, so links and Back restore it.

let unwrittenAddress = null;
let addressTimer = null;

function readAddress() {
  const [place, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { place, choices: new URLSearchParams(query) };
}

function addressOf(place, choices) {
  const query = new URLSearchParams(choices.filter(([, value]) => value !== null)).toString();
  return `#${place}${query && "?"}${query}`;
}

// The first change is written at once, and those that follow it closely are written together.
function setAddress(address) {
  unwrittenAddress = { address, replaces: location.hash };
  if (addressTimer !== null) return;
  writeAddress();
  addressTimer = setTimeout(() => {
    addressTimer = null;
    if (unwrittenAddress?.replaces === location.hash) setAddress(unwrittenAddress.address);
  }, ADDRESS_DELAY);
}

function writeAddress() {
  if (unwrittenAddress?.replaces === location.hash) history.replaceState(null, "", unwrittenAddress.address);
  unwrittenAddress = null;
}

// The inverse of `pack` in page_data.py.
async function unpack({ rows, length, bytes }) {
  const text = atob(bytes);
  const deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"));
  const varints = new Uint8Array(await new Response(stream).arrayBuffer());
  const numbers = sumChanges(varints, rows * length, length);
  return Array.from({ length: rows }, (_, row) => numbers.subarray(row * length, (row + 1) * length));
}

// An hour is millions of numbers, so this and `inUnits` are plain loops.
function sumChanges(varints, count, rowLength) {
  const numbers = new Float64Array(count);
  for (let start = 0, place = 0; start < count; start += rowLength) {
    for (let i = start, value = 0; i < start + rowLength; i++) {
      let byte = varints[place++];
      const negative = byte & 1;
      let size = (byte & 127) >> 1;
      for (let weight = 64; byte > 127; weight *= 128) size += ((byte = varints[place++]) & 127) * weight;
      numbers[i] = value += negative ? -size - 1 : size;
    }
  }
  return numbers;
}

function inUnits(values, step, missing) {
  for (let i = 0; i < values.length; i++) values[i] = values[i] === missing ? NaN : values[i] * step;
  return values;
}

// One face's values over time, and its shapes. `at` is in seconds or, where there are no times, frames.
async function loadSeries(recording, face) {
  const [frames, thousandths, status, ...rows] = await unpack(face.series);
  const channels = recording.channels.map((index, row) => {
    const channel = study.channels[index];
    return { ...channel, values: inUnits(rows[row], channel.step, study.missing) };
  });
  const series = { frames, status, channels, at: thousandths.map((value) => value / 1000) };
  series.rowOf = (frame) => {
    const row = indexAt(frames, frame);
    return frames[row - 1] === frame ? row - 1 : row; // a stretch that is missing repeats the frame before it
  };
  if (face.shapes) {
    const [shapeFrames, ...coordinates] = await unpack(face.shapes);
    series.shapes = { frames: shapeFrames, coordinates, views: face.views, outlines: study.outlines[face.outlines] };
  }
  if (face.neutral.shape !== null) [series.neutral] = await unpack(study.neutrals[face.neutral.shape]);
  return series;
}

// The figures of `mien.summarize`. Python computed every one of them: the page only looks them up.

const { summaries } = study;
const figureRows = summaries.figures ? await unpack(summaries.figures) : [];
const figures = new Map(summaries.names.map((name, i) => [name, inUnits(figureRows[i], summaries.steps[i], study.missing)]));
const figure = (name, row) => figures.get(name)?.[row] ?? NaN;

// `full` is the value that gets the darkest shade.
const unitFigures = (suffix, format, full) =>
  ofKind(study.channels, "unit")
    .map(({ name, label }) => ({ name: `${name}_${suffix}`, title: name.replace("AU", "AU\n"), label, format, full }))
    .filter(({ name }) => figures.has(name));
const STATISTICS = [
  { key: "mean", title: "mean intensity", columns: unitFigures("mean", (mean) => mean.toFixed(2).replace(/^0/, ""), study.maxIntensity) },
  { key: "peak", title: "peak intensity", columns: unitFigures("peak", decimals(1), study.maxIntensity) },
  { key: "active", title: "% of the time present", columns: unitFigures("active", (share) => (100 * share).toFixed(0), 1) },
  { key: "rate", title: "episodes a minute", columns: unitFigures("rate", (rate) => rate.toFixed(rate < 10 ? 1 : 0), 60) },
  {
    key: "other",
    title: "blinks, head and speech",
    columns: [
      { name: "blink_rate", title: "blinks a minute", format: decimals(1) },
      { name: "head_movement", title: "head movement", format: (speed) => `${speed.toFixed(1)}°/s` },
      { name: "speaking_share", title: "speaking", format: percent },
    ].filter(({ name }) => figures.has(name)),
  },
];

const figureTitle = ({ title, label = "", full }) => element("th", { className: full ? "heat" : "heat wide", title: label }, title);

function figureCell({ name, label = "", format, full }, row) {
  const value = figure(name, row);
  const style = full && value >= 0 ? { background: heat(value / full), color: value / full > 0.46 ? "#fff" : "" } : {};
  return element("td", { className: full ? "heat" : "heat wide", title: label, style }, written(value, format));
}

// Tables

const ROWS_AT_A_TIME = 1000;

const cell = (content, tag = "td") => (content instanceof HTMLTableCellElement ? content : element(tag, {}, content));

// A table that adds its rows a thousand at a time, so that a study of any size opens at once.
function longTable(titles, items, toCells) {
  const head = element("thead", {}, element("tr", {}, ...titles.map((title) => cell(title, "th"))));
  const body = element("tbody");
  const more = element("button", { type: "button" });
  more.onclick = () => {
    const next = items.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME);
    body.append(...next.map((item) => element("tr", {}, ...toCells(item).map((content) => cell(content)))));
    more.textContent = `Show more (${grouped(items.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === items.length;
  };
  more.onclick();
  return [element("table", {}, head, body), more];
}
