// Keeps a page current. The server renders it again, and the elements with `data-live` that differ are replaced.
import { drawViews, find, startViews, switchTheme } from "../views/views.js";

const [TYPING_PAUSE, TIMEOUT, RETRY] = [200, 20000, 1000];
const main = find("#main", HTMLElement);
const connection = find("#connection", HTMLElement);
const run = document.getElementById("data")?.dataset.run;
/** What the server last sent for each live element. The page's own copy changes as it is used. */
const sent = new Map([...document.querySelectorAll("[data-live]")].map((element) => [element.id, element.innerHTML]));
/** Only the answer to the latest request counts. */
let latest = 0;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/** @param {ParentNode} root */
function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  }
}

/** Keeps the focus, and which details are open. @param {Element} element @param {Element} fresh */
function replace(element, fresh) {
  const focused = element.contains(document.activeElement) ? document.activeElement?.id : undefined;
  /** @param {HTMLDetailsElement} details */
  const title = (details) => details.querySelector("summary")?.textContent;
  const open = new Map([...element.querySelectorAll("details")].map((details) => [title(details), details.open]));
  for (const details of fresh.querySelectorAll("details")) details.open = open.get(title(details)) ?? details.open;
  localiseTimes(fresh);
  element.replaceChildren(...fresh.childNodes);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** @param {Document} page */
function show(page) {
  document.title = page.title;
  main.dataset.refresh = page.getElementById("main")?.dataset.refresh;
  const selection = getSelection();
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const element = document.getElementById(fresh.id);
    if (!element || sent.get(fresh.id) === fresh.innerHTML) continue;
    // Somebody is copying from it.
    if (selection?.isCollapsed === false && element.contains(selection.anchorNode)) continue;
    sent.set(fresh.id, fresh.innerHTML);
    replace(element, fresh);
    if (fresh.id === "data") drawViews();
  }
}

/** @param {string} text */
function report(text) {
  connection.hidden = !text;
  if (connection.textContent !== text) connection.textContent = text;
}

/** @param {string} url @param {RequestInit} [options] */
async function update(url, options) {
  const own = ++latest;
  let delay = RETRY;
  try {
    const response = await fetch(url, { ...options, headers: { "x-refresh": "1" }, signal: AbortSignal.timeout(TIMEOUT) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (own !== latest) return;
    if ([401, 403, 404].includes(response.status)) return report("This page is no longer current. Reload it, and sign in if you are asked to.");
    if (response.ok) show(page);
    report(response.ok ? "" : `This page is not current: ${page.querySelector(".notice strong")?.textContent ?? response.statusText}. Trying again…`);
    delay = Number(main.dataset.refresh);
  } catch {
    if (own !== latest) return;
    report("The server can't be reached, but no run is lost by that. Trying again…");
  }
  if (main.dataset.refresh) after(delay, refresh);
}

/** @param {number} delay @param {() => void} work */
function after(delay, work) {
  clearTimeout(timer);
  timer = setTimeout(work, delay);
}

function refresh() {
  if (!document.hidden && main.dataset.refresh) update(location.href);
}

/** @param {{name: string}} row @param {{key: string}} column @returns {Promise<string>} */
async function fetchOutput({ name }, { key }) {
  const response = await fetch(`/runs/${run}/output?${new URLSearchParams({ host: name, step: key })}`).catch(() => undefined);
  return response?.ok ? (await response.text()) || "It has no output." : "The output could not be loaded. Choose the cell again.";
}

document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
find("#theme", HTMLButtonElement).onclick = () => localStorage.setItem("theme", switchTheme());
localiseTimes(document);

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const question = submitter?.dataset.confirm;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy || (question && !confirm(question))) return event.preventDefault();
  form.ariaBusy = "true";
  // The page that follows is the one to show.
  latest++;
  clearTimeout(timer);
  report("Working…");
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
document.addEventListener("visibilitychange", refresh);
after(Number(main.dataset.refresh), refresh);

const form = document.getElementById("launch");
if (form instanceof HTMLFormElement) {
  const fields = () => new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  form.oninput = () => after(TYPING_PAUSE, () => update(form.dataset.check ?? "", { method: "POST", body: fields() }));
  const wrong = form.querySelector(".field:has(.error) :is(input, select, textarea)");
  if (wrong instanceof HTMLElement) wrong.focus();
}

if (run) {
  const search = find("#search", HTMLInputElement);
  search.value = new URLSearchParams(location.search).get("hosts") ?? "";
  // The page has only some of a large run's hosts, so the server searches too.
  search.addEventListener("input", () => {
    history.replaceState(null, "", search.value ? `?${new URLSearchParams({ hosts: search.value })}` : location.pathname);
    after(TYPING_PAUSE, refresh);
  });
  startViews(fetchOutput);
}
