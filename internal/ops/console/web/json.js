// JSON.parse would round 9007199254740993, turn 19.10 into 19.1 and reorder
// keys, so payloads are handled as text.
import { h } from "./dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]|[^\s"{}[\]:,]+/g;
const opens = (token) => token === "{" || token === "[";
const closes = (token) => token === "}" || token === "]";

const VERBATIM = new Set(['"payload"', '"progress"', '"pack"']);
const MOST_SHOWN = 200_000;
const DEEPEST_INDENT = 40;

/** parseReply parses a reply, but leaves each user's document in it as its JSON text. */
export function parseReply(text) {
  let safe = "", copied = 0, start = -1, depth = 0, previous = "", atValue = false;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (atValue) start = index;
    atValue = start < 0 && token === ":" && VERBATIM.has(previous);
    previous = token;
    if (start < 0) continue;
    depth += opens(token) - closes(token);
    if (depth === 0) {
      safe += text.slice(copied, start) + JSON.stringify(text.slice(start, index + token.length));
      [copied, start, previous] = [index + token.length, -1, ""];
    }
  }
  return JSON.parse(safe + text.slice(copied));
}

/** showJSON indents and colours JSON text, and changes none of its tokens. */
export function showJSON(text) {
  const tokens = text.slice(0, MOST_SHOWN).match(TOKEN) ?? [];
  const code = h("pre.json", { tabindex: 0 });
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(Math.max(depth, 0), DEEPEST_INDENT));
  tokens.forEach((token, i) => {
    if (opens(token)) code.append(token + (depth++, closes(tokens[i + 1]) ? "" : newline()));
    else if (closes(token)) code.append((depth--, opens(tokens[i - 1]) ? "" : newline()) + token);
    else if (token === ",") code.append(token + newline());
    else if (token === ":") code.append(": ");
    else code.append(h(tokens[i + 1] === ":" ? "span.key" : token[0] === '"' ? "span.string" : "span.literal", token));
  });
  if (text.length > MOST_SHOWN) code.append(h("span.muted", "\n… cut short here; Copy takes all of it"));
  return code;
}
