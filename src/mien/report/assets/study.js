// The view of a study, and the way between it and the recordings.

const MAX_NAMES_IN_CHOOSER = 1000; // around the recording that is shown
const TYPING_PAUSE = 150; // ms after a key in the filter, before the tables follow
const SOURCE = 0; // its place among the columns

const { recordings } = study;
const natural = new Intl.Collator("en", { numeric: true }).compare;
const linkTo = (recording) => element("a", { href: `#${recording.number}` }, recording.name);
const countCell = (text, tag = "td") => element(tag, { className: "count" }, text);
const valueOf = (recording, column) => recording.cells[column] || "(empty)";

// The list's columns. Each has a key for the address, and a value to sort by.
const LIST_COLUMNS = [
  ...study.columns.map((name, column) => ({
    key: `column ${name}`,
    title: name,
    value: (recording) => (column === SOURCE ? recording.name : recording.cells[column]),
    cell: (recording) => (column === SOURCE ? linkTo(recording) : recording.cells[column]),
  })),
  {
    key: "length",
    title: "Length",
    value: ({ seconds, frames }) => seconds ?? frames / UNTIMED_FRAMES_PER_SECOND,
    cell: ({ seconds, frames }) => countCell(seconds && frames > 1 ? duration(seconds) : counted(frames, "frame")),
  },
  { key: "read", title: "Read", value: ({ read }) => read ?? 0, cell: ({ read }) => countCell(readShare(read)) },
  {
    key: "problems",
    title: "Problems",
    value: ({ problems }) => problems.length,
    cell: ({ problems }) => element("td", { className: "flag", title: problems.map(([, text]) => text).join(" ") }, problems.length || ""),
  },
];

let listed = recordings; // those that pass the filter, in the list's order
let typingTimer = null;
let sorting = { key: null, descending: false };
let studyScroll = [0, 0]; // of the page and of the list, to come back to

// Two excerpts of one file get their times, and any that are still alike their numbers.
function nameRecordings() {
  recordings.forEach((recording, index) => Object.assign(recording, { number: index + 1, name: recording.source }));
  const stretch = ({ frames, timed, span }) =>
    (frames ? ` (${timed ? span.map((at) => clock(at, 1)).join("–") : `frames ${span[0]}–${Math.ceil(span[1]) - 1}`})` : "");
  for (const suffix of [stretch, ({ number }) => ` #${number}`]) {
    for (const alike of groupBy(recordings, ({ name }) => name).values()) {
      if (alike.length > 1) for (const recording of alike) recording.name += suffix(recording);
    }
  }
}

// A recording must match every word. A word that is the whole of some cell matches only whole cells,
// so that p1 does not find p10. `column:word` looks in one column, and quotes keep words together.
function filtered(text) {
  const names = study.columns.map((name) => name.toLowerCase());
  const words = (text.toLowerCase().match(/(?:[^\s"]|"[^"]*"?)+/g) ?? []).map((word) => word.replaceAll('"', ""));
  const tests = words.map((word) => {
    const named = names.findIndex((name) => word.startsWith(`${name}:`));
    const wanted = named < 0 ? word : word.slice(names[named].length + 1);
    const cellsOf = (recording) => {
      recording.searched ??= recording.cells.map((text) => text.toLowerCase());
      return named < 0 ? recording.searched : [recording.searched[named]];
    };
    const isWhole = wanted && recordings.some((recording) => cellsOf(recording).includes(wanted));
    return (recording) => cellsOf(recording).some((text) => (isWhole ? text === wanted : text.includes(wanted)));
  });
  return recordings.filter((recording) => tests.every((test) => test(recording)));
}

// What Python computed for exactly these recordings, which are in the study's order, or null.
// The key is that of `_new_groups` in summaries.py.
function pooled(members) {
  const [first] = members;
  const agreed = first.cells.map((text, column) => Number(members.every(({ cells }) => cells[column] === text)));
  const group = summaries.groups[`${first.number - 1} ${members.length} ${agreed.join("")}`];
  const count = Number(first.read !== 0);
  const alone = members.length === 1 && [first.summary, count, count, first.counted];
  if (!group && !alone) return null;
  const [row, subjects, read, share] = group ?? alone;
  return { members, row, subjects, read, share };
}

// The fewest parts of a group that Python has summed up: the group itself, its parts by one more column, or its recordings.
function summedUp(members) {
  const whole = pooled(members);
  if (whole) return [whole];
  let best = members.map((recording) => ({ ...pooled([recording]), part: recording.name }));
  study.columns.forEach((name, column) => {
    const parts = [...groupBy(members, (recording) => valueOf(recording, column))];
    if (parts.length >= best.length || !parts.every(([, part]) => pooled(part))) return;
    best = parts.map(([value, part]) => ({ ...pooled(part), part: `${name}: ${value}` }));
  });
  return best;
}

function expressionBar(row) {
  const parts = ofKind(study.channels, "expression").map(({ name, label, colour }) => {
    const share = figure(`${name}_mean`, row) || 0;
    return element("i", { title: `${label} ${percent(share)}`, style: { flex: `${100 * share} 0 0`, background: colour } });
  });
  return element("div", { className: "bar" }, ...parts);
}

function showSummary(matches) {
  const by = [...new Set([byId("group-by").value, byId("then-by").value].filter(Boolean).map(Number))];
  const labelsOf = (recording) => (by.length ? by.map((column) => valueOf(recording, column)) : ["All"]);
  const rows = [...groupBy(matches, (recording) => JSON.stringify(by.map((column) => recording.cells[column]))).values()]
    .map((members) => ({ members, labels: labelsOf(members[0]) }))
    .sort((a, b) => natural(a.labels[0], b.labels[0]) || natural(a.labels.at(-1), b.labels.at(-1)))
    .flatMap(({ members, labels }) => summedUp(members).map((summary) => ({ ...summary, labels })));
  const columns = STATISTICS.find(({ key }) => key === byId("statistic").value)?.columns ?? [];
  const hasSubjects = study.columns.includes("subject");
  const titles = [
    ...(by.length ? by.map((column) => study.columns[column]) : [""]),
    ...[...(hasSubjects ? ["Subjects"] : []), "Recordings", "Read"].map((title) => countCell(title, "th")),
    "Expression",
    ...columns.map(figureTitle),
  ];
  byId("split").hidden = !rows.some(({ part }) => part);
  fill(byId("summary"), longTable(titles, rows, ({ labels, part, members, row, subjects, read, share }) => [
    ...labels.map((label, i) =>
      element("td", {}, element("strong", {}, label), part && i === labels.length - 1 ? element("small", {}, part) : "")),
    ...(hasSubjects ? [countCell(grouped(subjects))] : []),
    countCell(read === members.length ? grouped(read) : `${grouped(read)} of ${grouped(members.length)}`),
    countCell(readShare(share)),
    expressionBar(row),
    ...columns.map((column) => figureCell(column, row)),
  ]));
}

function showProblems(matches) {
  const problems = matches.flatMap((recording) => recording.problems.map(([title, text]) => ({ title, text, recording })));
  const kinds = [...groupBy(problems, ({ title }) => title)].sort(([, a], [, b]) => b.length - a.length);
  const details = ([title, cases]) =>
    element("details", { open: problems.length <= 10 },
      element("summary", {}, `${title} `, element("span", { className: "quiet" }, `(${counted(cases.length, "recording")})`)),
      element("div", { className: "scroll" }, ...longTable([], cases, ({ recording, text }) => [linkTo(recording), text])));
  fill(byId("problems"), kinds.length ? kinds.map(details) : [element("p", { className: "quiet" }, "Nothing stands out.")]);
}

function showList(matches) {
  const { value } = LIST_COLUMNS.find(({ key }) => key === sorting.key) ?? {};
  const compare = (a, b) => (typeof a === "number" ? a - b : natural(a, b)) * (sorting.descending ? -1 : 1);
  listed = value ? [...matches].sort((a, b) => compare(value(a), value(b))) : matches;
  const titles = LIST_COLUMNS.map(({ key, title }, place) => {
    const sortBy = () => {
      sorting = { key, descending: sorting.key === key && !sorting.descending };
      showList(matches);
      byId("recordings").querySelectorAll("th button")[place].focus();
      rememberStudy();
    };
    const attributes = sorting.key === key ? { "aria-sort": sorting.descending ? "descending" : "ascending" } : {};
    return element("th", { attributes }, linkButton(sortBy, {}, title));
  });
  fill(byId("recordings"), longTable([...titles, "Expression"], listed, (recording) =>
    [...LIST_COLUMNS.map(({ cell }) => cell(recording)), expressionBar(pooled([recording]).row)]));
}

function showTables() {
  byId("study").removeAttribute("aria-busy");
  const matches = filtered(byId("filter").value);
  const all = counted(recordings.length, "recording");
  byId("matches").textContent = matches.length === recordings.length ? all : `${grouped(matches.length)} of ${all}`;
  showSummary(matches);
  showProblems(matches);
  showList(matches);
  fillChooser(shown?.recording ?? null);
}

function rememberStudy() {
  const name = (id) => (byId(id).value ? study.columns[byId(id).value] : "");
  const address = addressOf("study", [
    ["show", byId("statistic").selectedIndex > 0 ? byId("statistic").value : null],
    ["by", name("group-by")],
    ["and", name("then-by") || null],
    ["filter", byId("filter").value || null],
    [sorting.descending ? "descending" : "sort", sorting.key],
  ]);
  byId("to-study").href = address;
  setAddress(address);
}

// The controls are always set from the address, and the tables from the controls.
function showStudy(choices) {
  const column = (name) => (study.columns.includes(name) ? study.columns.indexOf(name) : "");
  byId("group-by").value = column(choices.get("by") ?? (study.columns.includes("label") ? "label" : study.columns[1]));
  byId("then-by").value = column(choices.get("and"));
  byId("statistic").value = choices.get("show");
  if (byId("statistic").selectedIndex < 0) byId("statistic").selectedIndex = 0;
  byId("filter").value = choices.get("filter") ?? "";
  sorting = { key: choices.get("descending") ?? choices.get("sort"), descending: choices.has("descending") };
  showTables();
}

function buildStudy() {
  const totals = [
    ["Recordings", grouped(recordings.length)],
    ["Frames", grouped(study.totals.frames)],
    ...(study.totals.seconds ? [["Length", duration(study.totals.seconds)]] : []),
    ["Read", readShare(pooled(recordings).share)],
    ["Need a look", grouped(recordings.filter(({ problems }) => problems.length).length)],
  ];
  fill(byId("totals"), totals.map(([name, value]) =>
    element("div", { className: "card" }, element("dt", {}, name), element("dd", {}, value))));
  fill(byId("study-legend"), legendOf(ofKind(study.channels, "expression")));
  const statistics = STATISTICS.filter(({ columns }) => columns.length);
  fill(byId("statistic"), statistics.map(({ key, title }) => element("option", { value: key }, title)));
  byId("statistic").parentNode.hidden = !statistics.length;
  for (const id of ["group-by", "then-by"]) {
    fill(byId(id), [element("option", { value: "" }, "(nothing)"), ...study.columns.map((name, value) => element("option", { value }, name))]);
  }
  for (const id of ["statistic", "group-by", "then-by"]) {
    byId(id).onchange = () => (showSummary(filtered(byId("filter").value)), rememberStudy());
  }
  byId("filter").oninput = () => {
    rememberStudy();
    byId("study").setAttribute("aria-busy", true);
    clearTimeout(typingTimer);
    typingTimer = setTimeout(showTables, TYPING_PAUSE);
  };
}

// The arrows and the chooser follow the list, as it is filtered and sorted.
function fillChooser(recording) {
  const order = !recording || listed.includes(recording) ? listed : recordings;
  const place = order.indexOf(recording);
  byId("previous").href = `#${order.at(Math.max(place, 0) - 1)?.number ?? ""}`;
  byId("next").href = `#${order[(place + 1) % order.length]?.number ?? ""}`;
  const start = Math.max(0, place - MAX_NAMES_IN_CHOOSER / 2);
  fill(byId("chooser"), [
    element("option", { value: "" }, counted(order.length, "recording")),
    ...order.slice(start, start + MAX_NAMES_IN_CHOOSER).map((each) =>
      element("option", { value: each.number, selected: each === recording }, each.name)),
  ]);
}

function route() {
  const { place, choices } = readAddress();
  const recording = recordings[recordings.length === 1 ? 0 : Number(place) - 1];
  if (!byId("study").hidden) studyScroll = [scrollY, byId("recordings").scrollTop];
  byId("navigation").hidden = recordings.length === 1;
  byId("study").hidden = Boolean(recording);
  byId("recording").hidden = !recording;
  if (recording) {
    if (recording !== shown?.recording) scrollTo(0, 0);
    fillChooser(recording);
    showRecording(recording, choices);
  } else {
    leaveRecording();
    byId("to-study").href = location.hash || "#study";
    showStudy(choices);
    scrollTo(0, studyScroll[0]);
    byId("recordings").scrollTop = studyScroll[1];
  }
}

for (const [name, colour] of Object.entries(study.colours)) document.documentElement.style.setProperty(`--${name}`, colour);
history.scrollRestoration = "manual";
nameRecordings();
if (recordings.length > 1) buildStudy();
byId("chooser").onchange = ({ target }) => (writeAddress(), (location.hash = target.value || byId("to-study").hash));
addEventListener("click", (event) => event.target.closest("a") && writeAddress(), true);
addEventListener("beforeunload", writeAddress);
addEventListener("hashchange", route);
addEventListener("pageshow", (event) => event.persisted && route()); // a browser may have reset the controls
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));
route();
