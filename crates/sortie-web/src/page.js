// Draws the grid and the timeline. All text goes in through textContent or the canvas, so none is ever markup.

/**
 * @typedef {{name: string, status: string | null, cells: (number | null)[]}} Row
 * @typedef {{columns: {label: string, place: string}[], rows: Row[], cells: [state: string, text: string][]}} Grid
 * @typedef {[row: number, column: number, start: number, end: number | null, state: string]} Bar
 * @typedef {{bars: Bar[], marks: [time: number, label: string][], critical: number[], end: number}} Timeline
 */

const ROWS_AT_ONCE = 100;
const WORST_FIRST = ["unknown", "failed", "unreachable", "running", "stopped"];
/** So that no state is told by its colour alone. @type {Record<string, string>} */
const SIGNS = { ok: "✓", changed: "●", skipped: "–", failed: "✗", unreachable: "✗", unknown: "?", "failed (allowed)": "!" };
const [AXIS_HEIGHT, TALLEST_ROW, TALLEST_CHART, ROW_WITH_A_NAME] = [34, 18, 560, 11];

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T}
 */
function find(selector, kind) {
  const found = document.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {string} [text]
 * @returns {HTMLElement}
 */
function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

/** @type {{grid: Grid, timeline: Timeline}} */
const { grid, timeline } = JSON.parse(find("#data", HTMLElement).textContent);
const table = find("#grid", HTMLTableElement);
const canvas = find("#timeline", HTMLCanvasElement);
const search = find("#search", HTMLInputElement);
const more = find("#more", HTMLButtonElement);
const legend = find("#legend", HTMLElement);

/** The rows that match the search, in inventory order. @type {number[]} */
let matching = [];
/** Those that the grid has yet to show, failures first. @type {number[]} */
let unshown = [];
/** Where the timeline was last drawn. */
let scale = { left: 0, perSecond: 1, rowHeight: 1 };

/** @param {number} time @returns {string} */
function seconds(time) {
  if (time < 1) return `${Math.round(time * 1000)}ms`;
  return time < 120 ? `${Number(time.toFixed(1))}s` : `${Number((time / 60).toFixed(1))}m`;
}

/** @param {number} row @param {number} column */
function showDetail(row, column) {
  const { name, cells } = grid.rows[row];
  const [state, text] = grid.cells[cells[column] ?? -1] ?? ["not run", ""];
  const { label, place } = grid.columns[column];
  find("#detail h3", HTMLElement).textContent = `${name} · ${label} (${place}): ${state}`;
  find("#detail pre", HTMLElement).textContent = text;
  const detail = find("#detail", HTMLElement);
  detail.hidden = false;
  detail.scrollIntoView({ block: "nearest" });
}

function showMoreRows() {
  for (const index of unshown.splice(0, ROWS_AT_ONCE)) {
    const row = grid.rows[index];
    const line = add(table.tBodies[0], "tr");
    add(line, "th", row.name);
    add(line, "td", row.status ?? "").className = "note";
    row.cells.forEach((cell, column) => {
      const slot = add(line, "td");
      if (cell === null) return;
      const [state] = grid.cells[cell];
      const button = add(slot, "button", SIGNS[state] ?? "");
      button.dataset.state = state;
      button.title = `${grid.columns[column].label}: ${state}`;
      button.onclick = () => showDetail(index, column);
    });
  }
  more.hidden = unshown.length === 0;
}

function applySearch() {
  const words = search.value.toLowerCase().split(/[\s,*]+/).filter(Boolean);
  /** @param {Row} row */
  const matches = (row) => words.every((word) => row.name.toLowerCase().includes(word) || row.status === word);
  /** @param {number} row */
  const rank = (row) => (WORST_FIRST.indexOf(grid.rows[row].status ?? "") + 1 || WORST_FIRST.length + 1);
  matching = [...grid.rows.keys()].filter((row) => matches(grid.rows[row]));
  unshown = matching.toSorted((a, b) => rank(a) - rank(b));
  const hosts = grid.rows.filter((row) => row.status);
  find("#found", HTMLElement).textContent = `${hosts.filter(matches).length} of ${hosts.length} hosts, failures first`;
  table.tBodies[0].replaceChildren();
  showMoreRows();
  drawTimeline();
}

/** The legend carries each state's colour, as the current theme resolves it. @returns {Map<string, string>} */
function colours() {
  const entries = [...legend.querySelectorAll("span")];
  return new Map(entries.map((entry) => [entry.textContent, getComputedStyle(entry).textDecorationColor]));
}

function drawTimeline() {
  const rowHeight = Math.min(TALLEST_ROW, TALLEST_CHART / Math.max(matching.length, 1));
  const [width, height] = [canvas.clientWidth, AXIS_HEIGHT + rowHeight * matching.length + 2];
  const left = rowHeight >= ROW_WITH_A_NAME ? Math.min(130, width / 4) : 2;
  scale = { left, perSecond: (width - left - 4) / Math.max(timeline.end, 0.001), rowHeight };
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.fillStyle = pen.strokeStyle = getComputedStyle(legend).color;
  if (rowHeight >= ROW_WITH_A_NAME) {
    matching.forEach((row, line) => pen.fillText(grid.rows[row].name, 0, AXIS_HEIGHT + (line + 0.7) * rowHeight, left - 6));
  }
  drawAxis(pen, width, height);
  drawBars(pen);
}

/** @param {CanvasRenderingContext2D} pen @param {number} width @param {number} height */
function drawAxis(pen, width, height) {
  /** @param {string} text @param {number} x @param {number} y @returns {number} where it ends */
  const label = (text, x, y) => {
    const size = pen.measureText(text).width;
    pen.fillText(text, Math.min(x, width - size), y);
    return x + size;
  };
  for (let tick = 0; tick <= 5; tick++) {
    label(seconds((timeline.end * tick) / 5), scale.left + (timeline.end * tick * scale.perSecond) / 5, 10);
  }
  let free = 0;
  for (const [time, text] of timeline.marks) {
    const x = scale.left + time * scale.perSecond;
    pen.fillRect(x, 17, 1, height);
    if (x >= free) free = label(text, x + 4, 27);
  }
}

/** @param {CanvasRenderingContext2D} pen */
function drawBars(pen) {
  const lines = new Map(matching.map((row, line) => [row, line]));
  const palette = colours();
  /** @param {Bar} bar @returns {[number, number, number, number] | null} */
  const outline = ([row, , start, end]) => {
    const line = lines.get(row);
    if (line === undefined) return null;
    const length = ((end ?? timeline.end) - start) * scale.perSecond;
    const top = AXIS_HEIGHT + line * scale.rowHeight;
    return [scale.left + start * scale.perSecond, top, Math.max(length - 1, 1.5), Math.max(scale.rowHeight * 0.8, 1.5)];
  };
  /** @param {Bar} bar */
  const isQuiet = (bar) => Number(["ok", "changed", "skipped"].includes(bar[4]));
  // With many hosts the rows overlap, so what went wrong is drawn last.
  for (const bar of timeline.bars.toSorted((a, b) => isQuiet(b) - isQuiet(a))) {
    const box = outline(bar);
    pen.fillStyle = palette.get(bar[4]) ?? "gray";
    if (box) pen.fillRect(...box);
  }
  pen.strokeStyle = getComputedStyle(document.body).color;
  pen.lineWidth = 1.5;
  for (const index of timeline.critical) {
    const box = outline(timeline.bars[index]);
    if (box) pen.strokeRect(...box);
  }
}

/** @param {MouseEvent} event @returns {Bar | undefined} */
function barUnder(event) {
  const row = matching[Math.floor((event.offsetY - AXIS_HEIGHT) / scale.rowHeight)];
  const [time, slack] = [(event.offsetX - scale.left) / scale.perSecond, 2 / scale.perSecond];
  return timeline.bars.findLast((bar) => bar[0] === row && bar[2] <= time && time <= (bar[3] ?? timeline.end) + slack);
}

const heading = add(table.createTHead(), "tr");
add(heading, "th");
add(heading, "th");
for (const { label } of grid.columns) add(add(heading, "th"), "span", label).title = label;
table.createTBody();
for (const state of new Set([...grid.cells.map((cell) => cell[0]), ...timeline.bars.map((bar) => bar[4])])) {
  add(legend, "span", state).dataset.state = state;
}

search.oninput = applySearch;
more.onclick = showMoreRows;
canvas.onmousemove = (event) => {
  const bar = barUnder(event);
  if (!bar) return;
  const [row, column, start, end, state] = bar;
  const took = seconds((end ?? timeline.end) - start);
  find("#pointed", HTMLElement).textContent = `${grid.rows[row].name} · ${grid.columns[column].label}: ${state}, ${took}`;
};
canvas.onclick = (event) => {
  const bar = barUnder(event);
  if (bar) showDetail(bar[0], bar[1]);
};
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
find("#theme", HTMLButtonElement).onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
  style.colorScheme = isDark ? "light" : "dark";
  drawTimeline();
};
prefersDark.onchange = onresize = drawTimeline;
// A link can carry a search: report.html#web07
search.value = new URLSearchParams(`q=${location.hash.slice(1)}`).get("q") ?? "";
applySearch();
