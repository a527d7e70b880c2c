// Draws the grid and the timeline. All text goes in through textContent or the canvas, so none is ever markup.

/**
 * @typedef {{name: string, status: string | null, rank: number, cells: (number | null)[]}} Row
 * @typedef {{key: string, label: string, place: string}} Column
 * @typedef {[all: number, matching: number | null]} HostCounts
 * @typedef {{columns: Column[], rows: Row[], hosts: HostCounts, cells: [state: string, text: string][]}} Grid
 * @typedef {[row: number, column: number, start: number, end: number | null, state: string, isCritical: boolean]} Bar
 * @typedef {{bars: Bar[], marks: [time: number, label: string][], end: number}} Timeline
 */

const ROWS_AT_ONCE = 100;
/** So that no state is told by its colour alone. @type {Record<string, string>} */
const SIGNS = { ok: "✓", changed: "●", skipped: "–", failed: "✗", unreachable: "✗", unknown: "?", "failed (allowed)": "!",
  running: "…", "would change": "~", "would run": "›" };
const [AXIS_HEIGHT, TALLEST_ROW, TALLEST_CHART, ROW_WITH_A_NAME] = [34, 18, 560, 11];

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T}
 */
export function find(selector, kind) {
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

/** @type {Grid} */
let grid;
/** @type {Timeline} */
let timeline;
/** @type {HTMLTableElement} */
let table;
/** @type {HTMLCanvasElement} */
let canvas;
/** @type {HTMLInputElement} */
let search;
/** @type {HTMLElement} */
let legend;
/** Fetches a cell's text, where the data has none. @type {((row: Row, column: Column) => Promise<string>) | undefined} */
let fetchText;
/** The cell whose text is shown. @type {{name: string, key: string, state: string} | undefined} */
let chosen;

/** The rows that match the search, in inventory order. @type {number[]} */
let matching = [];
/** How many of them the grid shows, failures first. */
let shown = ROWS_AT_ONCE;
/** Where the timeline was last drawn. */
let scale = { left: 0, perSecond: 1, rowHeight: 1 };

/** @param {number} time @returns {string} */
function seconds(time) {
  if (time < 1) return `${Math.round(time * 1000)}ms`;
  return time < 120 ? `${Number(time.toFixed(1))}s` : `${Number((time / 60).toFixed(1))}m`;
}

/** @param {number} row @param {number} column */
async function showDetail(row, column) {
  const { name, cells } = grid.rows[row];
  const [state, text] = grid.cells[cells[column] ?? -1] ?? ["not run", ""];
  const { key, label, place } = grid.columns[column];
  const isNew = chosen?.name !== name || chosen.key !== key;
  const choice = (chosen = { name, key, state });
  const [detail, output] = [find("#detail", HTMLElement), find("#detail pre", HTMLElement)];
  find("#detail h3", HTMLElement).textContent = `${name} · ${label} (${place}): ${state}`;
  output.textContent = fetchText ? "Loading…" : text;
  detail.hidden = false;
  const fetched = await fetchText?.(grid.rows[row], grid.columns[column]);
  if (chosen === choice) output.textContent = fetched ?? text;
  if (isNew) detail.scrollIntoView({ block: "nearest" });
}

function drawGrid() {
  const focused = document.activeElement?.id;
  const body = document.createElement("tbody");
  for (const index of matching.toSorted((a, b) => grid.rows[a].rank - grid.rows[b].rank).slice(0, shown)) {
    const row = grid.rows[index];
    const line = add(body, "tr");
    add(line, "th", row.name);
    add(line, "td", row.status ?? "").className = "note";
    row.cells.forEach((cell, column) => {
      const slot = add(line, "td");
      if (cell === null) return;
      const [state] = grid.cells[cell];
      const button = add(slot, "button", SIGNS[state] ?? "");
      button.id = `cell ${row.name} ${grid.columns[column].key}`;
      button.dataset.state = state;
      button.ariaLabel = button.title = `${row.name} · ${grid.columns[column].label}: ${state}`;
      button.onclick = () => showDetail(grid.rows.findIndex(({ name }) => name === row.name), column);
    });
  }
  const head = document.createElement("thead");
  const heading = add(head, "tr");
  add(heading, "td");
  add(heading, "td");
  for (const { label } of grid.columns) add(add(heading, "th"), "span", label).title = label;
  // An unchanged table stays, so that a click or a selection in it is not lost.
  if (!body.isEqualNode(table.tBodies[0] ?? null) || !head.isEqualNode(table.tHead)) table.replaceChildren(head, body);
  if (focused?.startsWith("cell ")) document.getElementById(focused)?.focus({ preventScroll: true });
  find("#more", HTMLButtonElement).hidden = shown >= matching.length;
}

function applySearch() {
  const words = search.value.toLowerCase().split(/[\s,*]+/).filter(Boolean);
  /** @param {Row} row */
  const matches = (row) => words.every((word) => row.name.toLowerCase().includes(word) || row.status === word);
  matching = [...grid.rows.keys()].filter((row) => matches(grid.rows[row]));
  const here = matching.filter((row) => grid.rows[row].status).length;
  const [all, found] = [grid.hosts[0], grid.hosts[1] ?? here];
  const rest = found > here ? `; ${here} are on this page, so search for the others` : "";
  find("#found", HTMLElement).textContent = `${found} of ${all} hosts, failures first${rest}`;
  drawGrid();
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
  for (const bar of timeline.bars.filter((bar) => bar[5])) {
    const box = outline(bar);
    if (box) pen.strokeRect(...box);
  }
}

/** @param {MouseEvent} event @returns {Bar | undefined} */
function barUnder(event) {
  const row = matching[Math.floor((event.offsetY - AXIS_HEIGHT) / scale.rowHeight)];
  const [time, slack] = [(event.offsetX - scale.left) / scale.perSecond, 2 / scale.perSecond];
  return timeline.bars.findLast((bar) => bar[0] === row && bar[2] <= time && time <= (bar[3] ?? timeline.end) + slack);
}

/** Draws what `#data` holds now. */
export function drawViews() {
  ({ grid, timeline } = JSON.parse(find("#data", HTMLElement).textContent));
  legend.replaceChildren();
  for (const state of new Set([...grid.cells.map((cell) => cell[0]), ...timeline.bars.map((bar) => bar[4])])) {
    add(legend, "span", state).dataset.state = state;
  }
  applySearch();
  const row = grid.rows.findIndex((row) => row.name === chosen?.name);
  const column = grid.columns.findIndex((column) => column.key === chosen?.key);
  const state = grid.cells[grid.rows[row]?.cells[column] ?? -1]?.[0];
  if (state && state !== chosen?.state) showDetail(row, column);
}

/** @param {typeof fetchText} [textSource] */
export function startViews(textSource) {
  fetchText = textSource;
  [table, canvas] = [find("#grid", HTMLTableElement), find("#timeline", HTMLCanvasElement)];
  [search, legend] = [find("#search", HTMLInputElement), find("#legend", HTMLElement)];
  search.addEventListener("input", () => {
    shown = ROWS_AT_ONCE;
    applySearch();
  });
  find("#more", HTMLButtonElement).onclick = () => {
    shown += ROWS_AT_ONCE;
    drawGrid();
  };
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
  matchMedia("(prefers-color-scheme: dark)").onchange = onresize = drawTimeline;
  drawViews();
}

/** Changes from light to dark or back. @returns {string} the new colour scheme */
export function switchTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  if (canvas) drawTimeline();
  return style.colorScheme;
}
