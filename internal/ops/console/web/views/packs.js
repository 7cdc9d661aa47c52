import { call } from "../api.js";
import { h, fill } from "../dom.js";
import { plural } from "../format.js";
import { card, disclosure, empty, facts, jsonDocument, link, pill, table } from "../parts.js";

const ACTIONS = ["http", "sql", "publish", "set", "log", "stop", "fail"];

export async function packs(root, _, signal) {
  const installed = await call("packs", {}, signal);
  fill(root, h("h1", "Packs"), installed.length === 0 && h("div.card", empty("No pack is installed.")), installed.map(({ pack }) => packCard(pack)));
}

function signatureOf({ webhook, signature }) {
  if (webhook === false) return null;
  if (signature === "none") return pill("warn", "unsigned");
  return [signature, ...signature.or ?? []].map((s) => `${s.algorithm}${s.secret ? " with " + s.secret.join(" or ") : ""}`).join("; or ");
}

const stepsOf = (flow) => (flow.external ? "external" : (flow.steps ?? []).map((step) => step.name ?? ACTIONS.find((action) => step[action])).join(" → "));

const optionsOf = ({ ordered, coalesce, retry }) => [
  ordered === false && "unordered", coalesce && `coalesce ${coalesce}`, retry?.attempts && plural(retry.attempts, "attempt"),
].filter(Boolean).join(", ");

function packCard(text) {
  const p = JSON.parse(text), { namespace } = p;
  const targets = (p.routes ?? []).flatMap((route) => [route, ...(route.also ?? []).map((target) => ({ ...target, match: route.match, further: true }))]);
  return card(namespace, link("events", { namespace }, "Events"),
    h("div.padded", facts({
      Input: h("code", [p.webhook !== false && `POST /hooks/${namespace}`, `sluice.in.${namespace}`].filter(Boolean).join("  ·  ")),
      Extends: p.extends, Signature: signatureOf(p),
      Credentials: Object.keys(p.credentials ?? {}).join(", "), Reads: Object.keys(p.reads ?? {}).join(", "), Databases: Object.keys(p.databases ?? {}).join(", "),
    })),
    targets.length === 0 ? empty("It has no routes, so its events are kept as unrouted.") : table(targets, {
      "Route (the first match wins)": (t) => [t.further ? h("span.muted", "and also") : h("code", t.match), t.when && [h("span.muted", " when "), h("code", t.when)]],
      "Flow": (t) => link("live", { namespace, flow: t.flow }, h("b", t.flow)),
      "Options": optionsOf,
      "Steps.wide": (t) => stepsOf(p.flows[t.flow]),
    }),
    h("div.padded", disclosure("The whole pack, as it is in force", () => jsonDocument(text))));
}
