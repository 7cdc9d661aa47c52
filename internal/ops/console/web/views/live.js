import { call, every } from "../api.js";
import { h, patch } from "../dom.js";
import { count } from "../format.js";
import { card, clamp, empty, failure, filters, link, nameOf, objectLink, outcomePill, table, time } from "../parts.js";

const READ_EVERY = 500;
const MOST_ROWS = 100;

export function live(root, params, signal) {
  const list = h("div");
  root.append(h("h1", "Live"), filters("live", params, signal, {
    flow: ["Flow"], account: ["Account"], eventKind: ["Event kind", "contact.*"], sourceId: ["Object id"],
    outcome: ["Outcome", ["done", "retrying", "waiting", "dead", "unrouted", "discarded", "refused", "repeat"]],
  }, "Filter"), list);

  let watch, entries = [], unseen = 0, held = false, trouble = null;
  const draw = () => patch(list, card("Tries as they end", [
    h("span.muted", unseen > 0 && `${count(unseen)} came too fast to show`),
    h("button.small", { onclick: () => ((held = !held), draw()) }, held ? "Go on" : "Hold"),
  ], trouble && h("div.padded", failure(trouble)), entries.length === 0 ? empty("Listening…") : table(entries, {
    "Time": (e) => time(e.at),
    "Outcome": (e) => outcomePill(e.outcome),
    "Flow": nameOf,
    "Event": (e) => e.id && link("events", { namespace: e.namespace, id: e.id }, e.eventKind || "no kind"),
    "Object": objectLink,
    "Try.number": (e) => e.attempt,
    "Took.number": (e) => e.id && `${count(e.millis)} ms`,
    "Error.wide": (e) => clamp(e.error),
  })));

  // A row must not change under the link that is about to be followed.
  list.addEventListener("focusin", (event) => event.target.closest("tbody") && ((held = true), draw()));
  draw();
  every(READ_EVERY, signal, async () => {
    if (held) return;
    try {
      const tail = await call("tail", { ...params, watch }, signal);
      if (held) return;
      const fresh = tail.entries ?? [];
      [watch, trouble] = [tail.watch, null];
      unseen += tail.dropped + Math.max(fresh.length - MOST_ROWS, 0);
      entries = [...fresh.reverse(), ...entries].slice(0, MOST_ROWS);
    } catch (error) {
      trouble = error;
    }
    draw();
  });
}
