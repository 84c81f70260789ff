// The report's data, and the few tools that every view needs. Users' text only ever becomes text nodes.

const study = JSON.parse(document.getElementById("data").textContent);
const [OK, OUT_OF_RANGE] = [0, 2]; // places in STATUS_TEXT
const STATUS_TEXT = ["", "No face", "Turned too far to measure", "Could not be read", "Not in the table"];
const QUIET = "#667085";

const byId = (id) => document.getElementById(id);
const channelsOf = (kind) => study.channels.filter((channel) => channel.kind === kind);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const percent = (share) => `${Math.floor(100 * share + 1e-9)}%`;
const grouped = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties = {}, ...children) {
  const { style, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  Object.assign(node.style, style);
  node.append(...children);
  return node;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

function clock(seconds, decimals = 0) {
  const total = Number(Math.abs(seconds).toFixed(decimals));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const rest = (total % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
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
  const { width, height } = canvas.getBoundingClientRect();
  const scale = Math.ceil(devicePixelRatio); // a fraction would leave seams between the timeline's columns
  canvas.width = Math.round(width * scale);
  canvas.height = Math.round(height * scale);
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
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

// The inverse of `pack` in packing.py.
async function unpack({ rows, length, bytes }) {
  const text = atob(bytes);
  const deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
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

// One face's readings over time, and its shapes. `at` is in seconds or, where there are no times, frames.
async function loadTrack(recording, face) {
  const [frames, milliseconds, status, ...rows] = await unpack(face.readings);
  const channels = face.channels.map((index, row) => {
    const channel = study.channels[index];
    return { ...channel, values: inUnits(rows[row], channel.step, study.missing) };
  });
  const track = { frames, status, channels, at: recording.timed ? inUnits(milliseconds, 0.001, NaN) : frames };
  if (face.shapes) {
    const [shapeFrames, ...coordinates] = await unpack(face.shapes);
    track.shapes = { frames: shapeFrames, coordinates, views: face.views, outlines: study.outlines[face.outlines] };
  }
  return track;
}
