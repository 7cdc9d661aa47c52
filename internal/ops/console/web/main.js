// The page's frame: the session, the views' addresses, the keys and the theme.
import { dialog } from "./actions.js";
import { session } from "./api.js";
import { h, fill, patch } from "./dom.js";
import { short, sum } from "./format.js";
import { facts, failure, pill } from "./parts.js";
import { poll, watch } from "./status.js";
import { event, events, object } from "./views/events.js";
import { letter, letters } from "./views/letters.js";
import { live } from "./views/live.js";
import { overview } from "./views/overview.js";
import { packs } from "./views/packs.js";
import { system } from "./views/system.js";

// A tab opens its first view. Each view is draw(root, params, signal).
const TABS = [
  { title: "Overview", views: { overview } },
  { title: "Live", views: { live } },
  { title: "Events", views: { events, event, object } },
  { title: "Dead letters", views: { letters, letter } },
  { title: "Packs", views: { packs } },
  { title: "System", views: { system } },
];
const addressOf = (tab) => "#/" + Object.keys(tab.views)[0];

const $ = (selector) => document.querySelector(selector);
const main = $("main");
let polling = null, viewing = new AbortController(), searching = false;

function route() {
  // The link's token moves out of the address, and so out of the history.
  if (location.hash.startsWith("#token=")) {
    session.begin(new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token"));
    history.replaceState(null, "", "#/");
  }
  if (!session.token()) return signIn();
  if (!polling) poll((polling = new AbortController()).signal);
  viewing.abort();
  const { signal } = (viewing = new AbortController());

  const [, asked, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  const tab = TABS.find((t) => Object.hasOwn(t.views, asked)) ?? TABS[0];
  const draw = Object.hasOwn(tab.views, asked) ? tab.views[asked] : overview;
  document.title = `${tab.title} · Sluice`;
  $("#signout").hidden = false;
  drawFrame(tab, null, null);
  watch(signal, (status, trouble) => drawFrame(tab, status, trouble));

  $("dialog")?.close();
  const root = h("div.stack");
  fill(main, root);
  (async () => draw(root, Object.fromEntries(new URLSearchParams(query)), signal))()
    .catch((error) => signal.aborted || root.append(failure(error)));
  scrollTo(0, 0);
  (searching ? $("input[name=sourceId]") : main).focus({ preventScroll: true });
  searching = false;
}

function drawFrame(current, status, trouble) {
  const dead = sum(status?.namespaces, (n) => n.dead);
  patch($("nav"), TABS.map((tab) => h("a", { href: addressOf(tab), "aria-current": tab === current && "page" },
    tab.title, tab.views.letters && dead > 0 && pill("bad", short(dead)))));
  $("#offline").hidden = !trouble;
  patch($("#offline"), trouble && `No live figures: ${trouble.message}. Trying again…`);
  document.body.classList.toggle("stale", Boolean(trouble));
}

function signIn(why) {
  polling?.abort();
  viewing.abort();
  polling = null;
  $("#signout").hidden = $("#offline").hidden = true;
  document.body.classList.remove("stale");
  $("dialog")?.close();
  fill($("nav"));
  const input = h("input", { type: "password", name: "token", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => (event.preventDefault(), session.begin(input.value.trim()), route());
  fill(main, h("form.card.stack.signin", { onsubmit },
    h("h1", "Open the console"),
    h("p.muted", "Use the link that ", h("code", "sluice up"), " printed, or enter the token. It is the secret ",
      h("code", "SLUICE_CONSOLE_TOKEN"), ", or else in ", h("code", "console.token"), " in the data folder."),
    h("label.field", h("span", "Token"), input),
    why && h("p.toned.bad", { role: "alert" }, why),
    h("button.primary", "Open")));
  input.focus();
}

function showKeys() {
  dialog("Keys").show(facts({
    "Go to a page": [h("kbd", "1"), " to ", h("kbd", TABS.length)],
    "Find an object": h("kbd", "/"),
    "Close a dialog": h("kbd", "Esc"),
    "This list": h("kbd", "?"),
  }));
}

addEventListener("keydown", (event) => {
  if (!polling || event.ctrlKey || event.metaKey || event.altKey || event.target.closest?.("input, select, dialog")) return;
  if (event.key === "?") showKeys();
  else if (TABS[event.key - 1]) location.hash = addressOf(TABS[event.key - 1]);
  else if (event.key === "/") {
    event.preventDefault();
    if (location.hash.startsWith("#/events")) $("input[name=sourceId]").select();
    else [searching, location.hash] = [true, "#/events"];
  }
});

const THEMES = ["auto", "light", "dark"];
function setTheme(theme) {
  localStorage.setItem("sluice.theme", (document.documentElement.dataset.theme = theme));
  $("#theme").textContent = `Theme: ${theme}`;
  $("#theme").onclick = () => setTheme(THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]);
}

setTheme(localStorage.getItem("sluice.theme") ?? THEMES[0]);
$("#skip").onclick = () => main.focus();
$("#keys").onclick = showKeys;
$("#signout").onclick = () => session.end();
session.addEventListener("end", (event) => signIn(event.detail));
addEventListener("hashchange", route);
route();
