// Turns numbers into what is worth reading.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const compact = (n) => short.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part, all) => `${all ? (100 * part) / all : 0}%`;
export const share = (part, all) => (part > 0 && part < all / 100 ? "<1%" : `${Math.floor((100 * part) / (all || 1))}%`);

// amount keeps three digits of a small number, and all of a large one.
export const amount = (n) => (n >= 1000 ? count(n) : n > 0 && n < 0.001 ? "<0.001" : String(Number(n.toPrecision(3))));

// rate gives [figure, unit] for so many a second. What would begin with several zeros is given by the hour.
export const rate = (n) => (n > 0 && n < 0.02 ? [amount(n * 3600), "hour"] : [n < 10 ? String(Number(n.toPrecision(2))) : count(n), "second"]);

export function duration(seconds) {
  const rounded = (n) => Number(n.toPrecision(3));
  if (seconds <= 0) return "0 s";
  if (seconds < 1e-3) return `${rounded(seconds * 1e6)} µs`;
  if (seconds < 1) return `${rounded(seconds * 1e3)} ms`;
  if (seconds < 59.95) return `${rounded(seconds)} s`;
  const [size, unit, part, partUnit] = seconds < 3600 ? [60, "min", 1, "s"] : seconds < 86400 ? [3600, "h", 60, "min"] : [86400, "d", 3600, "h"];
  const total = Math.round(seconds / part) * part;
  const rest = (total % size) / part;
  return `${Math.floor(total / size)} ${unit}${rest ? ` ${rest} ${partUnit}` : ""}`;
}

export const roughly = (seconds) => duration(Math.max(1, seconds < 600 ? Math.round(seconds) : Math.round(seconds / 60) * 60));

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// moment leaves out the day if that is today.
export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}

export const between = (from, to) => (new Date(to) - new Date(from)) / 1000;

export const facts = (...parts) => parts.filter(Boolean).join(" · ");
