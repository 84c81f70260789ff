// The timeline of one face. Each column of pixels sums up the frames that fall in it.

const HEIGHTS = { title: 26, expression: 74, unit: 15, angle: 92, axis: 24 }; // pixels
const MARGINS = { left: 170, narrowLeft: 46, right: 30, title: 90 }; // pixels
const NARROW = 480; // pixels, under which action units lose their descriptions
const MIN_FRAMES_SHOWN = 16;

class Timeline {
  constructor(recording, track) {
    Object.assign(this, { recording, track, span: recording.span });
    [this.expressions, this.units, this.angles] = ["expression", "unit", "angle"].map((kind) =>
      track.channels.filter((channel) => channel.kind === kind),
    );
    this.sections = [
      { title: "Expression", height: this.expressions.length && HEIGHTS.expression, draw: this.drawExpressions },
      { title: "Action units", height: this.units.length * HEIGHTS.unit, draw: this.drawUnits },
      { title: "Head pose", height: this.angles.length && HEIGHTS.angle, draw: this.drawAngles },
    ].filter((section) => section.height);
    this.bottom = 0;
    for (const section of this.sections) {
      section.top = this.bottom + HEIGHTS.title;
      this.bottom = section.top + section.height;
    }
    byId("timeline").style.height = `${this.bottom + HEIGHTS.axis}px`;
  }

  get length() {
    return this.span[1] - this.span[0];
  }

  x(at) {
    return this.left + ((at - this.span[0]) / this.length) * this.width;
  }

  at(x) {
    return this.span[0] + ((x - this.left) / this.width) * this.length;
  }

  // Show `length` of the recording, with `at` a `share` of the way across.
  show(at, share, length) {
    const [first, last] = this.recording.span;
    length = Math.min(Math.max(length, MIN_FRAMES_SHOWN * this.recording.step), last - first);
    const start = clamp(at - share * length, first, last - length);
    this.span = [start, start + length];
    this.draw();
  }

  zoom(factor, at) {
    this.show(at, clamp((at - this.span[0]) / this.length, 0, 1), this.length / factor);
  }

  draw() {
    const { pen, width } = surface(byId("timeline"));
    this.left = width < NARROW ? MARGINS.narrowLeft : MARGINS.left;
    this.width = Math.floor(width - this.left - MARGINS.right);
    const columns = this.columns();
    for (const section of this.sections) {
      pen.save();
      Object.assign(pen, { font: `600 ${pen.font}`, fillStyle: study.colours.ink });
      pen.fillText(section.title, 0, section.top - 10);
      pen.restore();
      section.draw.call(this, pen, columns, section);
      this.drawGaps(pen, columns, section);
    }
    this.drawAxis(pen);
    byId("zoom-out").disabled = this.length >= 0.999 * (this.recording.span[1] - this.recording.span[0]);
  }

  // For each column of pixels: its place, the rows in it that have a reading, and the share that have none.
  columns() {
    const { at, status } = this.track;
    const end = at.at(-1) + this.recording.step;
    return Array.from({ length: this.width }, (_, column) => {
      const x = this.left + column;
      const [from, to] = [this.at(x), this.at(x + 1)];
      if (to <= at[0] || from >= end) return { x, rows: [], gap: 1 };
      const first = indexAt(at, from);
      const last = Math.max(first, indexAt(at, to) - 1);
      const rows = [];
      for (let row = first; row <= last; row++) if (status[row] === OK) rows.push(row);
      return { x, rows, gap: 1 - rows.length / (last - first + 1) };
    });
  }

  drawExpressions(pen, columns, { top, height }) {
    // Neutral goes on top, so that the others rise from the floor.
    const stack = this.expressions.toSorted((a, b) => (b.label === "neutral") - (a.label === "neutral"));
    for (const { x, rows } of columns) {
      const shares = stack.map(({ values }) => mean(values, rows) || 0);
      const whole = shares.reduce((sum, share) => sum + share);
      let below = whole;
      stack.forEach(({ colour }, place) => {
        pen.fillStyle = colour;
        if (shares[place]) pen.fillRect(x, top + height, 1, (-height * below) / whole);
        below -= shares[place];
      });
    }
    this.drawLegend(pen, stack, top);
    this.labelScale(pen, [["100%", top + 6], ["0%", top + height - 5]]);
  }

  // A legend that does not fit is left out; the bars beside the timeline have the same colours.
  drawLegend(pen, channels, top) {
    const widths = channels.map(({ label }) => pen.measureText(label).width + 22);
    let x = this.left + this.width + 10 - widths.reduce((sum, width) => sum + width);
    if (x < MARGINS.title) return;
    channels.forEach(({ label, colour }, place) => {
      pen.fillStyle = colour;
      pen.fillRect(x, top - 15, 8, 8);
      pen.fillStyle = QUIET;
      pen.fillText(label, x + 12, top - 10);
      x += widths[place];
    });
  }

  drawUnits(pen, columns, { top }) {
    const shades = Array.from({ length: 51 }, (_, level) => heat(level / 50));
    this.units.forEach(({ name, label, values }, place) => {
      const y = top + place * HEIGHTS.unit;
      for (const { x, rows } of columns) {
        const peak = rows.reduce((most, row) => (values[row] > most ? values[row] : most), 0);
        pen.fillStyle = shades[Math.min(50, Math.round((50 * peak) / study.maxIntensity))];
        pen.fillRect(x, y, 1, HEIGHTS.unit - 1);
      }
      Object.assign(pen, { textAlign: "left", fillStyle: study.colours.ink });
      pen.fillText(name, 0, y + HEIGHTS.unit / 2);
      pen.fillStyle = QUIET;
      if (this.left === MARGINS.left) pen.fillText(label, 40, y + HEIGHTS.unit / 2, this.left - 46);
    });
    const right = this.left + this.width;
    shades.forEach((shade, level) => {
      pen.fillStyle = shade;
      pen.fillRect(right - 116 + 2 * level, top - 15, 2, 8);
    });
    Object.assign(pen, { fillStyle: QUIET, textAlign: "right" });
    pen.fillText("intensity 0", right - 121, top - 10);
    pen.fillText(study.maxIntensity, right, top - 10);
    pen.textAlign = "left";
  }

  drawAngles(pen, columns, { top, height }) {
    const lines = this.angles.map(({ values }) => columns.map(({ rows }) => mean(values, rows)));
    const widest = lines.flat().reduce((most, angle) => (Math.abs(angle) > most ? Math.abs(angle) : most), 1);
    const limit = 15 * Math.ceil(widest / 15);
    const y = (angle) => top + height / 2 - (angle / limit) * (height / 2 - 5);
    pen.fillStyle = "#e4e7ee";
    for (const angle of [limit, 0, -limit]) pen.fillRect(this.left, Math.round(y(angle)), this.width, 1);
    this.labelScale(pen, [[`${limit}°`, y(limit)], ["0°", y(0)], [`−${limit}°`, y(-limit)]]);
    this.angles.forEach(({ colour }, place) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1.6 });
      pen.beginPath();
      lines[place].forEach((angle, column) => {
        const [step, before] = [columns[column], columns[column - 1]];
        if (Number.isNaN(angle)) return;
        if (!before?.rows.length) pen.moveTo(step.x, y(angle));
        else if (step.rows[0] !== before.rows[0]) pen.lineTo(step.x, y(angle)); // one vertex a frame
      });
      pen.stroke();
    });
    this.drawLegend(pen, this.angles, top);
  }

  // Hatch the stretches with no reading. Where a column is partly read, mark its top edge.
  drawGaps(pen, columns, { top, height }) {
    for (const { x, gap } of columns.filter((column) => column.gap)) {
      pen.fillStyle = gap < 1 ? QUIET : study.colours.gap;
      pen.fillRect(x, top, 1, gap < 1 ? 2 : height);
      pen.fillStyle = "#fff";
      if (gap === 1) for (let y = 7 - (x % 8); y < height - 2; y += 8) pen.fillRect(x, top + y, 1, 3);
    }
  }

  labelScale(pen, marks) {
    Object.assign(pen, { fillStyle: QUIET, textAlign: "right" });
    for (const [text, y] of marks) pen.fillText(text, this.left - 6, y);
    pen.textAlign = "left";
  }

  drawAxis(pen) {
    const { timed } = this.recording;
    const decades = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();
    const steps = timed ? [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, ...decades.map((minutes) => 60 * minutes)] : decades;
    const step = steps.find((candidate) => (candidate / this.length) * this.width >= 64);
    Object.assign(pen, { fillStyle: QUIET, textAlign: "left" });
    pen.fillText(timed ? "Time" : "Frame", 0, this.bottom + 16);
    pen.textAlign = "center";
    for (let tick = Math.ceil(this.span[0] / step); tick * step <= this.span[1]; tick++) {
      const x = Math.round(this.x(tick * step));
      pen.fillRect(x, this.bottom + 2, 1, 4);
      pen.fillText(timed ? clock(tick * step, step < 1 ? 1 : 0) : tick * step, x, this.bottom + 16);
    }
  }

  // Mark one row, and write its intensities beside their strips.
  drawCursor(row) {
    const at = this.track.at[row];
    if (at < this.span[0] - this.recording.step || at > this.span[1]) this.show(at, 0.1, this.length);
    const { pen, width } = surface(byId("cursor"));
    const x = Math.round(clamp(this.x(at), this.left, this.left + this.width));
    for (const { top, height, draw } of this.sections) {
      for (const [colour, thickness] of [["#fff", 4], [study.colours.ink, 2]]) {
        pen.fillStyle = colour;
        pen.fillRect(x - thickness / 2, top - 2, thickness, height + 4);
      }
      if (draw !== this.drawUnits || this.track.status[row] !== OK) continue;
      pen.textAlign = "right";
      this.units.forEach(({ values }, place) => {
        pen.fillStyle = values[row] >= study.present ? study.colours.ink : "#a9b0bf";
        if (values[row] >= 0) pen.fillText(values[row].toFixed(1), width, top + (place + 0.5) * HEIGHTS.unit);
      });
    }
  }
}

// NaN when there are no rows.
function mean(values, rows) {
  return rows.reduce((sum, row) => sum + values[row], 0) / rows.length;
}
