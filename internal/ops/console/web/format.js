const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n ?? 0);
export const short = (n) => compact.format(n ?? 0);
export const rate = (n) => (n >= 10 ? count(n) : n > 0 && n < 0.1 ? "<0.1" : Number((n ?? 0).toFixed(1))) + "/s";
export const percent = (share) => Math.round(share * 100) + "%";
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (label) => label.replaceAll(/[-_]/g, " ");
export const sum = (items, value) => (items ?? []).reduce((total, item) => total + (value(item) ?? 0), 0);

/** duration gives the two largest units of a number of milliseconds. */
export function duration(ms) {
  const s = Math.max(Math.floor(ms / 1000), 0);
  const parts = [[s / 86400, "d"], [s / 3600 % 24, "h"], [s / 60 % 60, "m"], [s % 60, "s"]];
  const first = parts.findIndex(([n]) => n >= 1);
  return first < 0 ? "0s" : parts.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => Math.floor(n) + unit).join(" ");
}

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** moment is the local time, with the date unless it is today. */
export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return (today ? "" : date.toLocaleDateString("en", { month: "short", day: "numeric" }) + ", ") + clock(date);
}

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${Number((n / 1024 ** power).toFixed(1))} ${units[power]}`;
}
