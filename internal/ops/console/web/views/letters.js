// Dead letters by cause, and one in full.
import { discardLetters, replayLetters } from "../actions.js";
import { call } from "../api.js";
import { h, fill } from "../dom.js";
import { count, plural, words } from "../format.js";
import { card, clamp, disclosure, empty, facts, failure, filters, href, jsonDocument, link, nameOf, objectLink, payloadOf, pill, table, time } from "../parts.js";

const REASONS = ["refused", "out-of-tries", "waited-too-long", "record-absent", "unreadable", "killed-its-worker", "lost-its-flow"];

/** actions offers a replay and a discard. Letters that fail after newest have not been seen, and are not discarded. */
function actions(filter, then, { newest, suffix = "" } = {}) {
  const until = newest ? new Date(+new Date(newest) + 1).toISOString() : filter.until;
  return [
    h("button.small", { onclick: () => replayLetters(filter).then(then) }, "Replay" + suffix),
    h("button.small.danger", { onclick: () => discardLetters({ ...filter, until }).then(then) }, "Discard" + suffix),
  ];
}

export const letterTable = (rows, then) => table(rows, {
  "Failed": (l) => time(l.failedAt),
  "Flow": nameOf,
  "Event": (l) => l.eventKind,
  "Object": objectLink,
  "Error.wide": (l) => link("letter", { sequence: l.sequence }, clamp(l.error)),
  ".actions": (l) => actions({ sequences: [l.sequence] }, then),
});

export async function letters(root, params, signal) {
  const { before, ...filter } = params;
  const lists = h("div.stack");
  root.append(h("h1", "Dead letters"), filters("letters", params, signal, {
    flow: ["Flow"], account: ["Account"], eventKind: ["Event kind", "contact.*"], sourceId: ["Object id"],
    reason: ["Reason", REASONS], since: ["Since", "90m or 2d"],
  }, "Filter"), lists);

  const redraw = () => draw().catch((error) => fill(lists, failure(error)));
  async function draw() {
    const page = await call("dlq.list", { ...filter, before: Number(before ?? 0) }, signal);
    if (page.total === 0) {
      return fill(lists, h("div.card", empty(Object.keys(filter).length ? ["No dead letter matches. ", link("letters", {}, "Show all")] : "There are no dead letters.")));
    }
    const rows = page.letters ?? [];
    const newest = Math.max(...page.causes.map((c) => new Date(c.last)), ...rows.map((l) => new Date(l.failedAt)));
    fill(lists,
      card(`${plural(page.total, "letter")}, ${plural(page.causes.length + (page.moreCauses ?? 0), "cause")}`,
        h("div.row", filter.cause ? link("letters", { ...filter, cause: "" }, "All causes") : actions({ ...filter, all: true }, redraw, { newest, suffix: " all" })),
        table(page.causes, {
          "Letters.number": (c) => h("b", count(c.count)),
          "Flow": nameOf,
          "Reason": (c) => pill("bad", words(c.reason)),
          "Error.wide": (c) => link("letters", { ...filter, cause: c.id }, clamp(c.error)),
          "First.number": (c) => time(c.first),
          "Last.number": (c) => time(c.last),
          ".actions": (c) => actions({ ...filter, cause: c.id }, redraw, { newest: c.last }),
        })),
      card("Newest first", null, letterTable(rows, redraw),
        page.next && h("p.padded", h("a.button", { href: href("letters", { ...filter, before: page.next }) }, "Older"))));
  }
  await draw();
}

export async function letter(root, params, signal) {
  const { sequence, letter: l, clipped } = await call("dlq.show", { sequence: Number(params.sequence) }, signal);
  const e = l.envelope;
  fill(root,
    h("div.row", h("h1.lead", `Dead letter ${sequence}`), actions({ sequences: [sequence] }, () => signal.aborted || (location.hash = href("letters")))),
    card("Why it failed", pill("bad", words(l.reason)), h("div.padded.stack",
      h("pre.error.bad", l.lastError),
      facts({
        Flow: nameOf(l), Account: e.account, Object: objectLink(e), Event: e.eventKind, "Event id": h("code", e.eventId ?? e.id),
        Received: time(e.receivedAt), Failed: [time(l.failedAt), `, at the ${l.stage} stage, after ${plural(l.attempts, "attempt")}`],
        "A replay": l.readsRecord ? "reads the record afresh" : "runs on this payload",
        Trace: e.trace && h("code", e.trace.split("-")[1]),
      }))),
    card("Payload", null, h("div.padded.stack",
      payloadOf(e.payload, clipped),
      l.coalesced?.map((older) => disclosure(["Coalesced: ", older.eventKind, ", ", time(older.receivedAt)], () => jsonDocument(older.payload))),
      l.progress && disclosure("Steps already done", () => jsonDocument(l.progress)))));
}
