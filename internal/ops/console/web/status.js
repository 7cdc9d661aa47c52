// The cluster's status, polled once for all views, and its recent past for the charts.
import { call, every } from "./api.js";
import { sum } from "./format.js";

const POLL_EVERY = 2000;
const REMEMBER_FOR = 15 * 60_000;

const changes = new EventTarget();
let latest = null, trouble = null, asked = 0, answered = 0;

/** samples has the cluster's totals at each poll, oldest first. */
export const samples = [];

export const quotaName = (q) => [q.namespace, q.credential, q.endpointClass].filter(Boolean).join(" · ");

function sampleOf({ namespaces, refused, quotas }) {
  return {
    at: Date.now(),
    accepted: sum(namespaces, (n) => n.accepted.rate),
    done: sum(namespaces, (n) => n.done.rate),
    failed: sum(namespaces, (n) => n.failed.rate),
    refused: sum(refused, (r) => r.rate),
    backlog: sum(namespaces, (n) => n.backlog),
    running: sum(namespaces, (n) => n.running),
    quotas: new Map(quotas.map((q) => [quotaName(q), q.use])),
  };
}

/** refresh asks for the status now, as after an action. */
export async function refresh(signal) {
  const turn = ++asked;
  const [status, error] = await call("status", {}, signal).then((reply) => [reply, null], (error) => [null, error]);
  if (signal?.aborted || turn < answered) return;
  [answered, trouble] = [turn, error];
  if (status) {
    for (const list of ["namespaces", "accounts", "refused", "unrouted", "quotas", "pauses", "replicas", "jobs"]) status[list] ??= [];
    latest = status;
    samples.push(sampleOf(status));
    while (samples[0].at < Date.now() - REMEMBER_FOR) samples.shift();
  }
  changes.dispatchEvent(new Event("change"));
}

export const poll = (signal) => every(POLL_EVERY, signal, () => refresh(signal));

/** watch calls listener with the last good status and the present trouble, now and at each poll. */
export function watch(signal, listener) {
  changes.addEventListener("change", () => listener(latest, trouble), { signal });
  if (latest || trouble) listener(latest, trouble);
}

/** onStatus is watch for views, which have nothing to draw before the first status. */
export const onStatus = (signal, listener) => watch(signal, (status) => status && listener(status));
