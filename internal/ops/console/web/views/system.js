import { call } from "../api.js";
import { h, fill, patch } from "../dom.js";
import { bytes, count, duration } from "../format.js";
import { card, facts, failure, pill, table, time } from "../parts.js";
import { onStatus } from "../status.js";
import { LEVEL_TONES, since } from "./verdict.js";

export function system(root, _, signal) {
  const checks = h("div"), cluster = h("div.stack");
  const check = () => call("doctor", {}, signal).then((diagnosis) => table(diagnosis.checks, {
    "Result": (c) => pill(LEVEL_TONES[c.level], c.level),
    "Check": (c) => h("b.nowrap", c.name),
    "Detail": (c) => c.detail,
  }), (error) => h("div.padded", failure(error))).then((content) => fill(checks, content));
  root.append(h("h1", "System"), card("Checks", h("button.small", { onclick: check }, "Check again"), checks), cluster);
  check();
  onStatus(signal, (status) => patch(cluster, replicas(status), store(status.store)));
}

const replicas = (status) => card("Replicas", null, table(status.replicas, {
  "Name": (r) => h("b", r.name),
  "State": (r) => (r.silent ? pill("bad", "silent") : pill("good", "up")),
  "Roles": (r) => r.roles?.join(", "),
  "Version": (r) => r.version,
  "Partitions.number": (r) => r.partitions?.length,
  "Up for.number": (r) => r.started && duration(since(status, r.started)),
}));

const store = (space) => card("Store", h("span.muted", `${bytes(space.bytes)} of ${bytes(space.maxBytes)}`), h("div.padded.stack",
  h(`progress.${space.faults ? "bad" : "accent"}`, { max: space.maxBytes, value: space.bytes, "aria-label": "Space used" }),
  facts({ "Retained events": count(space.events), "Oldest": space.oldest && time(space.oldest), "In the inbox": count(space.inbox) }),
  space.faults?.map((fault) => h("pre.error.bad", fault))));
