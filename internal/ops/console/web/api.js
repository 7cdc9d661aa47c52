import { parseReply } from "./json.js";

const TOKEN_KEY = "sluice.token";

/** The session fires "end" when the token is given up or refused. */
export const session = Object.assign(new EventTarget(), {
  token: () => localStorage.getItem(TOKEN_KEY),
  begin: (token) => localStorage.setItem(TOKEN_KEY, token),
  end(why) {
    localStorage.removeItem(TOKEN_KEY);
    session.dispatchEvent(new CustomEvent("end", { detail: why }));
  },
});

// A dispatcher gives its verdict within seconds, even if the store hangs.
const PATIENCE = 35_000, VERDICT_PATIENCE = 8000;

/** call makes one request of the control service. Empty fields are left out. */
export async function call(operation, request = {}, signal = undefined) {
  const token = session.token();
  const deadline = AbortSignal.timeout(["status", "doctor"].includes(operation) ? VERDICT_PATIENCE : PATIENCE);
  let response;
  try {
    response = await fetch(`api/${operation}`, {
      method: "POST",
      // A header is bytes, and a token may be any text.
      headers: { Authorization: "Bearer " + String.fromCharCode(...new TextEncoder().encode(token)), "Content-Type": "application/json" },
      body: JSON.stringify(request, (_, value) => (value === "" || value === null ? undefined : value)),
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
    });
  } catch (error) {
    throw signal?.aborted ? error : new Error("cannot reach Sluice");
  }
  if (response.status === 401 && token === session.token()) session.end("That token is not the right one.");
  const text = await response.text();
  if (response.ok) return parseReply(text);
  const ours = response.headers.get("Content-Type") === "application/json";
  throw new Error(ours ? JSON.parse(text).error : `the server answered ${response.status}`);
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** every runs step now, and again ms after each end, until signal aborts. */
export async function every(ms, signal, step) {
  while (!signal.aborted) {
    await step();
    await sleep(ms);
  }
}
