// Search, one event, and an object's timeline.
import { call } from "../api.js";
import { h, fill, patch } from "../dom.js";
import { count, plural } from "../format.js";
import { card, clamp, disclosure, empty, facts, failure, filters, href, link, nameOf, objectLink, objectOf, outcomePill, payloadOf, pill, table, time, toneOf } from "../parts.js";
import { letterTable } from "./letters.js";

const PAGE = 50;

const eventLink = (sequence, text = `#${sequence}`) => link("event", { sequence }, text);

export function events(root, params, signal) {
  const list = h("div");
  root.append(h("h1", "Events"), filters("events", params, signal, {
    objectKind: ["Object kind", "contact"], sourceId: ["Object id", "42"], account: ["Account"],
    eventKind: ["Event kind", "contact.*"], id: ["Event id"], since: ["Since", "90m or 2d"],
  }), list);

  const found = [];
  let before;
  const draw = (footer) => patch(list, card("Newest first",
    params.namespace && params.objectKind && params.sourceId && h("a.button.small", { href: href("object", objectOf(params)) }, "Open the timeline"),
    found.length > 0 && table(found, {
      "Received": (e) => time(e.receivedAt),
      "Outcome": (e) => h("span.row", e.runs.map((run) => outcomePill(run.outcome))),
      "Namespace": nameOf,
      "Event": (e) => eventLink(e.sequence, e.eventKind || "no kind"),
      "Object": objectLink,
      "Detail.wide": (e) => clamp(e.runs.find((run) => run.detail)?.detail),
    }), footer));

  // Each request searches for a moment only, so a page may take several.
  async function more() {
    const wanted = found.length + PAGE;
    try {
      do {
        draw(empty(before ? `Searching… ${count(before)} earlier events to go.` : "Searching…"));
        const page = await call("events", { ...params, before, limit: wanted - found.length }, signal);
        found.push(...page.events ?? []);
        before = page.next;
      } while (before && found.length < wanted);
      draw(before ? h("p.padded", h("button", { onclick: more }, "Older")) : found.length === 0 && empty("No retained event matches."));
    } catch (error) {
      draw(h("div.padded", failure(error)));
    }
  }
  more();
}

/** runOf says how a run stands, after whatever leads its line. */
function runOf(run, lead) {
  const notes = [
    run.attempts > 0 && plural(run.attempts, "failed attempt"),
    run.coveredBy && ["coalesced into ", eventLink(run.coveredBy)],
    run.due && ["next try ", time(run.due)],
    run.at && ["ended ", time(run.at)],
  ].filter(Boolean);
  return [
    h("p.row", lead, outcomePill(run.outcome), run.flow, notes.map((note) => h("span.muted", "· ", note))),
    run.detail && h(`pre.error.${toneOf(run.outcome)}`, run.detail),
  ];
}

const marksOf = (e) => [e.deletion && pill("other", "deletion"), e.replayOf && h("span.muted", "replay of ", eventLink(e.replayOf))];

export async function event(root, params, signal) {
  const e = await call("event", { sequence: Number(params.sequence) }, signal);
  fill(root,
    h("div.row", h("h1", e.eventKind || "Event"), marksOf(e)),
    h("div.columns",
      card("Event", null, h("div.padded", facts({
        Namespace: e.namespace, Account: e.account, Object: objectLink(e), Received: time(e.receivedAt),
        "Sender's id": e.eventId && h("code", e.eventId), "Sluice's id": h("code", e.id), Sequence: e.sequence,
      }))),
      card("Outcome", null, h("div.padded.stack", e.runs.map((run) => runOf(run))))),
    card("Payload", null, h("div.padded.stack", payloadOf(e.payload, e.clipped))));
}

export async function object(root, params, signal) {
  const draw = async () => {
    const history = await call("object", objectOf(params), signal);
    const newestFirst = (history.events ?? []).reverse();
    fill(root,
      h("div.row", h("h1", `${history.objectKind} ${history.sourceId}`), h("span.muted.lead", nameOf(history)), h("button.small", { onclick: redraw }, "Refresh")),
      history.syncStates?.length > 0 && card("Last failure", null, h("div.padded.stack", history.syncStates.map((state) => [
        h("p", h("b", state.flow), ` gave up at the ${state.stage} stage after ${plural(state.count, "attempt")}, `, time(state.at)),
        h("pre.error.bad", state.lastError),
      ]))),
      history.letters?.length > 0 && card("Dead letters", null, letterTable(history.letters, redraw)),
      card("Timeline", h("span.muted", "newest first", history.earlier > 0 && `; ${count(history.earlier)} earlier are not shown`),
        newestFirst.length === 0 ? empty("No retained event is about this object. If its pack has accounts, search by id to find the account.") : h("ol.timeline", newestFirst.map(entry))));
  };
  const redraw = () => draw().catch((error) => root.prepend(failure(error)));
  const entry = (e) => h("li",
    h(`span.dot.${toneOf((e.runs.find((run) => run.outcome !== "done") ?? e.runs[0]).outcome)}`),
    e.runs.map((run, i) => runOf(run, i === 0 && [h("span.muted", time(e.receivedAt)), eventLink(e.sequence, h("b", e.eventKind)), marksOf(e)])),
    disclosure("Payload", () => call("event", { sequence: e.sequence }, signal).then((whole) => payloadOf(whole.payload, whole.clipped))));
  await draw();
}
