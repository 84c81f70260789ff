// The view of a study, and the way between it and the recordings.

const ROWS_AT_A_TIME = 100;
const NAMES_IN_CHOOSER = 200; // on each side of the recording that is shown

const columnNames = [...new Set(study.recordings.flatMap(({ columns }) => columns.map(([name]) => name)))];
const valueOf = (recording, column) => recording.columns.find(([name]) => name === column)?.[1] ?? "";
const total = (recordings, key) => recordings.reduce((sum, recording) => sum + recording[key], 0);
const linkTo = (recording) => element("a", { href: `#${recording.number}` }, recording.source);
const cell = (content, tag = "td") => (content instanceof HTMLTableCellElement ? content : element(tag, {}, content));
const tableHead = (titles) => element("thead", {}, element("tr", {}, ...titles.map((title) => cell(title, "th"))));
const tableRow = (cells) => element("tr", {}, ...cells.map((content) => cell(content)));

// The mean of the recordings' means; NaN if none has a reading.
function meanOver(recordings, channel) {
  const means = recordings.map(({ means }) => means[study.channels.indexOf(channel)]).filter(Number.isFinite);
  return means.reduce((sum, value) => sum + value, 0) / means.length;
}

function expressionBar(recordings) {
  const parts = channelsOf("expression").map((channel) => {
    const share = meanOver(recordings, channel) || 0;
    const style = { width: `${100 * share}%`, background: channel.colour };
    return element("i", { title: `${channel.label} ${percent(share)}`, style });
  });
  return element("div", { className: "bar" }, ...parts);
}

// A table that adds its rows a hundred at a time, so that a study of any size opens at once.
function longTable(titles, items, toCells) {
  const body = element("tbody");
  const more = element("button", { type: "button" });
  more.onclick = () => {
    body.append(...items.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME).map(toCells).map(tableRow));
    more.textContent = `Show more (${grouped(items.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === items.length;
  };
  more.onclick();
  return [element("table", {}, tableHead(titles), body), more];
}

function showSummary() {
  const column = columnNames[byId("group-by").selectedIndex];
  const groups = new Map();
  for (const recording of study.recordings) {
    const name = column === undefined ? "All" : valueOf(recording, column) || "(empty)";
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(recording);
  }
  const units = channelsOf("unit").filter((unit) => meanOver(study.recordings, unit) >= 0);
  const unitTitles = units.map(({ name, label }) => element("th", { className: "heat", title: label }, name));
  const intensity = (recordings, unit) => {
    const value = meanOver(recordings, unit);
    const style = value >= 0 ? { background: heat(value / study.maxIntensity), color: value > 2 ? "#fff" : "" } : {};
    return element("td", { className: "heat", title: unit.label, style }, value >= 0 ? value.toFixed(1) : "–");
  };
  const sorted = [...groups].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  fill(byId("summary"), longTable([column ?? "", "n", "Read", "Expression", ...unitTitles], sorted, ([name, recordings]) => [
    element("strong", {}, name),
    recordings.length,
    percent(total(recordings, "read") / total(recordings, "frames") || 0),
    expressionBar(recordings),
    ...units.map((unit) => intensity(recordings, unit)),
  ]));
}

function listRecordings() {
  const wanted = byId("filter").value.toLowerCase();
  const matches = study.recordings.filter(({ source, columns }) =>
    [source, ...columns.map(([, value]) => value)].some((text) => text.toLowerCase().includes(wanted)));
  fill(byId("recordings"), longTable(["Source", ...columnNames, "Length", "Read", "Expression"], matches, (recording) => [
    linkTo(recording),
    ...columnNames.map((column) => valueOf(recording, column)),
    recording.timed && recording.frames > 1 ? duration(recording.seconds) : counted(recording.frames, "frame"),
    percent(recording.read / recording.frames || 0),
    expressionBar([recording]),
  ]));
}

function buildStudy() {
  const { recordings } = study;
  const flagged = recordings.filter(({ notes }) => notes.length);
  const totals = [
    ["Recordings", grouped(recordings.length)],
    ["Frames", grouped(total(recordings, "frames"))],
    ...(total(recordings, "seconds") ? [["Length", duration(total(recordings, "seconds"))]] : []),
    ["Frames read", percent(total(recordings, "read") / total(recordings, "frames") || 0)],
    ["Need a look", grouped(flagged.length)],
  ];
  fill(byId("totals"), totals.map(([name, value]) =>
    element("div", { className: "card" }, element("dt", {}, name), element("dd", {}, value))));
  fill(byId("study-legend"), channelsOf("expression").map(({ label, colour }) =>
    element("span", {}, element("i", { style: { background: colour } }), label)));
  fill(byId("group-by"), [...columnNames, "(all together)"].map((name) =>
    element("option", { selected: name === "label" }, name)));
  fill(byId("attention"), flagged.length
    ? longTable(["Source", "Why"], flagged, (recording) => [linkTo(recording), recording.notes.join(" ")])
    : [element("p", { className: "quiet" }, "Nothing stands out.")]);
  byId("group-by").onchange = showSummary;
  byId("filter").oninput = listRecordings;
  showSummary();
  listRecordings();
}

function route() {
  const { recordings } = study;
  const recording = recordings.length === 1 ? recordings[0] : recordings[Number(location.hash.slice(1)) - 1];
  const number = recording?.number ?? 0;
  byId("navigation").hidden = recordings.length === 1;
  byId("study").hidden = Boolean(recording);
  byId("recording").hidden = !recording;
  byId("previous").href = `#${number - 1 > 0 ? number - 1 : recordings.length}`;
  byId("next").href = `#${(number % recordings.length) + 1}`;
  const near = recordings.slice(Math.max(0, number - NAMES_IN_CHOOSER), number + NAMES_IN_CHOOSER);
  fill(byId("chooser"), [
    element("option", { value: "study" }, counted(recordings.length, "recording")),
    ...near.map((each) => element("option", { value: each.number, selected: each === recording }, each.source)),
  ]);
  if (recording) showRecording(recording);
  else pause();
  window.scrollTo(0, 0);
}

for (const [name, colour] of Object.entries(study.colours)) document.documentElement.style.setProperty(`--${name}`, colour);
study.recordings.forEach((recording, index) => (recording.number = index + 1));
byId("chooser").onchange = (event) => (location.hash = event.target.value);
window.onhashchange = route;
if (study.recordings.length !== 1) buildStudy();
route();
