import { find, startViews, switchTheme } from "../views/views.js";

find("#theme", HTMLButtonElement).onclick = switchTheme;
// A link can carry a search: report.html#web07
find("#search", HTMLInputElement).value = new URLSearchParams(`q=${location.hash.slice(1)}`).get("q") ?? "";
startViews();
