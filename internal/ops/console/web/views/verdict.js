// The top of the overview: the service's verdict, with a way to act on each finding.
import { resume } from "../actions.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { link } from "../parts.js";

const RECENT = 60_000;
const MOST_LISTED = 6;

export const LEVEL_TONES = { ok: "good", warning: "warn", failed: "bad", unknown: "quiet" };

/** since is an age by the server's clock, so that the browser's does not matter. */
export const since = (status, time) => new Date(status.at) - new Date(time);
export const recent = (status, counted) => since(status, counted.last) < RECENT;

/** found tells whether the verdict has a finding of that kind for a flow, or for one account's part of it. */
export const found = (status, kind, work) => status.health?.findings.some((f) => f.kind === kind
  && f.namespace === work.namespace && f.flow === work.flow && (!work.account || f.account === work.account));

function actionFor({ kind, namespace, flow, account }) {
  switch (kind) {
    case "stuck": case "retrying": case "behind": return link("live", { namespace, flow }, "Watch");
    case "signature": case "refused": return link("live", { namespace, outcome: "refused" }, "Watch");
    case "dead": return link("letters", { namespace }, "Review");
    case "paused": return h("button.small", { onclick: () => resume({ namespace, flow, account }) }, "Resume");
    default: return link("system", {}, "Checks");
  }
}

const card = (tone, headline, aside, ...items) =>
  h(`section.card.verdict.${tone}`, h("header", h("h1", h("span.dot"), headline), aside), h("ul", items));

const item = (key, tone, text, action) => h("li", { "data-key": key }, h(`span.dot.${tone}`), h("p.grow", text), action);

/** verdict never shows an old one: while there is trouble, it says that there is none. */
export function verdict(status, trouble) {
  if (trouble || !status.health) {
    return card("bad", "No verdict", null, item("trouble", "bad", trouble?.message ?? "The dispatcher gave none."));
  }
  const { level, findings, more = 0 } = status.health, total = findings.length + more;
  const headline = total === 0 ? "All is well" : total === 1 ? "1 thing needs attention" : `${count(total)} things need attention`;
  return card(LEVEL_TONES[level], headline,
    h("span.muted", `${plural(status.namespaces.length, "namespace")} · ${plural(status.replicas.length, "replica")}`),
    findings.slice(0, MOST_LISTED).map((f) => item([f.kind, f.namespace, f.flow, f.account].join(), LEVEL_TONES[f.level], f.detail, actionFor(f))),
    total > MOST_LISTED && h("li.muted", `and ${count(total - MOST_LISTED)} more`, link("system", {}, "Checks")));
}
