// The top of the overview: what in the status needs a person, worst first.
import { resume } from "../actions.js";
import { h } from "../dom.js";
import { count, duration, plural, rate, words } from "../format.js";
import { link, nameOf } from "../parts.js";

const RECENT = 60_000;
const MOST_LISTED = 6;

/** since is an age by the server's clock, so that the browser's does not matter. */
export const since = (status, time) => new Date(status.at) - new Date(time);
export const recent = (status, counted) => since(status, counted.last) < RECENT;
export const heldUp = (status, work) => work.backlog > 0 && since(status, work.oldest) >= RECENT;

function* findings(status, failedChecks) {
  const finding = (tone, subject, text, action) => ({ tone, subject, text, action });
  for (const check of failedChecks) {
    yield finding("bad", check.name + ":", check.detail, link("system", {}, "Checks"));
  }
  for (const n of status.namespaces) {
    const { namespace } = n;
    for (const flow of (n.flows ?? []).filter((f) => !f.paused && (f.failing || heldUp(status, f)))) {
      const text = `${flow.failing ? "is failing" : "is behind"}: ${count(flow.backlog)} waiting, the oldest for ${duration(since(status, flow.oldest))}.`;
      yield finding(flow.failing ? "bad" : "warn", nameOf(flow), [text, " ", h("span.muted", flow.why)], link("live", { namespace, flow: flow.flow }, "Watch"));
    }
    if (n.dead > 0) yield finding("warn", namespace, `has ${plural(n.dead, "dead letter")}.`, link("letters", { namespace }, "Review"));
  }
  // A request for no pack's namespace is a stranger's, and only listed further down.
  for (const { key, rate: perSecond } of status.refused.filter((r) => r.key.namespace && recent(status, r))) {
    yield finding(key.status >= 500 ? "bad" : "warn", key.namespace,
      `has refused webhooks in the last minute: ${key.status} ${words(key.reason)}${perSecond ? ", " + rate(perSecond) : ""}.`,
      link("live", { namespace: key.namespace, outcome: "refused" }, "Watch"));
  }
  for (const replica of status.replicas.filter((r) => r.silent)) {
    yield finding("warn", replica.name, "does not answer, so the figures lack its part.", link("system", {}, "Replicas"));
  }
  for (const scope of status.pauses) {
    yield finding("warn", nameOf(scope), "is paused.", h("button.small", { onclick: () => resume(scope) }, "Resume"));
  }
}

export function verdict(status, failedChecks) {
  const all = [...findings(status, failedChecks)].sort((a, b) => (b.tone === "bad") - (a.tone === "bad"));
  const headline = all.length === 0 ? "All is well" : all.length === 1 ? "1 thing needs attention" : `${count(all.length)} things need attention`;
  return h(`section.card.verdict.${all[0]?.tone ?? "good"}`,
    h("header", h("h1", h("span.dot"), headline),
      h("span.muted", `${plural(status.namespaces.length, "namespace")} · ${plural(status.replicas.length, "replica")}`)),
    h("ul",
      all.slice(0, MOST_LISTED).map((f) => h("li", { "data-key": f.subject }, h(`span.dot.${f.tone}`), h("p.grow.clamp", h("b", f.subject), " ", f.text), f.action)),
      all.length > MOST_LISTED && h("li.muted", `and ${count(all.length - MOST_LISTED)} more, in the tables below`)));
}
