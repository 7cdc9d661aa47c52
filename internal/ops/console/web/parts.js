// Pieces that several views share.
import { h, fill, patch } from "./dom.js";
import { moment, words } from "./format.js";
import { showJSON } from "./json.js";
import { onStatus } from "./status.js";

/** href is the address of a view. */
export function href(view, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${view}${query && "?" + query}`;
}

export const link = (view, params, ...children) => h("a", { href: href(view, params) }, children);
export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const empty = (text) => h("p.empty", text);
export const card = (title, aside, ...content) => h("section.card", h("header", h("h2", title), aside), content);
export const time = (at) => h("time.nowrap", { datetime: at, title: at }, moment(at));
export const clamp = (text) => text && h("span.clamp", { title: text }, text);
export const failure = (error) => h("pre.error.bad", { role: "alert" }, error.message);
export const nameOf = ({ namespace, flow, account }) => [namespace, flow, account].filter(Boolean).join(" · ");

const TONES = { done: "good", running: "accent", retrying: "warn", waiting: "warn", dead: "bad", refused: "bad", unrouted: "other" };
export const toneOf = (outcome) => TONES[outcome] ?? "quiet";
export const outcomePill = (outcome) => pill(toneOf(outcome), words(outcome));

export const objectOf = ({ namespace, account, objectKind, sourceId }) => ({ namespace, account, objectKind, sourceId });
export const objectLink = (o) => o.objectKind && o.sourceId && link("object", objectOf(o), `${o.objectKind} ${o.sourceId}`);

/** table takes columns as {"Heading.class": row => content}, and key(row) to tell live rows apart. */
export function table(rows, columns, key = () => null) {
  const list = Object.entries(columns).map(([heading, cell]) => [...heading.split("."), ""].slice(0, 2).concat(cell));
  const classed = (tag, kind) => (kind ? `${tag}.${kind}` : tag);
  return h("table",
    h("thead", h("tr", list.map(([label, kind]) => h(classed("th", kind), { scope: "col" }, label)))),
    h("tbody", rows.map((row) => h("tr", { "data-key": key(row) },
      list.map(([label, kind, cell]) => h(classed("td", kind), { "data-label": label }, cell(row)))))));
}

/** facts lists {label: value}, less those without a value. */
export const facts = (values) => h("dl.facts", Object.entries(values).map(([label, value]) => value && [h("dt", label), h("dd", value)]).filter(Boolean));

/** jsonDocument shows JSON text, with a button that copies it unchanged. */
export function jsonDocument(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("good", "Copied."), (error) => toast("bad", error.message));
  // A page served over plain HTTP from another machine has no clipboard.
  return h("div.document", showJSON(text), navigator.clipboard && h("button.small", { onclick: copy }, "Copy"));
}

/** payloadOf shows a payload, which is only the start of one if it was clipped. */
export const payloadOf = (payload, clipped) => (clipped
  ? [h("p.muted", "This is the start of a payload that is too large to show whole."), h("pre.json", { tabindex: 0 }, JSON.parse(payload))]
  : jsonDocument(payload));

/** disclosure loads its content when it is first opened. */
export function disclosure(label, load) {
  const body = h("div.stack");
  const ontoggle = async () => body.hasChildNodes() || fill(body, await Promise.resolve().then(load).catch(failure));
  return h("details", { ontoggle }, h("summary", label), body);
}

export function toast(tone, text) {
  const element = h(`div.card.${tone}`, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 12_000 : 6000);
}

/**
 * filters returns a form whose fields, {name: [label, hint or choices]}, become the
 * view's address, so that any search can be shared as a link.
 */
export function filters(view, params, signal, fields, action = "Search") {
  const options = (name, choices) => [h("option", { value: "" }, "All"),
    [...new Set([...choices, params[name]].filter(Boolean))].map((choice) => h("option", { selected: choice === params[name] }, choice))];
  const namespace = h("select", { name: "namespace" }, options("namespace", []));
  onStatus(signal, (status) => patch(namespace, options("namespace", status.namespaces.map((n) => n.namespace))));
  const field = (label, control) => h("label.field", h("span", label), control);
  const onsubmit = (event) => {
    event.preventDefault();
    const next = href(view, Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()])));
    if (next === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = next;
  };
  // On a phone, a filter that is not in use leaves the screen to the results.
  const open = innerWidth > 760 || action === "Search" || Object.keys(params).length > 0;
  return h("details.card.padded", { open }, h("summary", action), h("form.filters", { role: "search", onsubmit },
    field("Namespace", namespace),
    Object.entries(fields).map(([name, [label, hint]]) => field(label, Array.isArray(hint)
      ? h("select", { name }, options(name, hint))
      : h("input", { name, value: params[name], placeholder: hint, autocomplete: "off", autocapitalize: "off", spellcheck: "false" }))),
    h("button.primary", action)));
}
