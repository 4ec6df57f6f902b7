// Numbers and times as people read them.

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const number = (options) => new Intl.NumberFormat("en", options).format;

export const count = number();
export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const units = (amount) => `${compact(amount)} ${amount === 1 ? "unit" : "units"}`;

/** With enough decimals to show two digits of `resolution`, which is a rate too. */
export function percent(rate, resolution = rate / 10) {
  const decimals = resolution > 0 ? clamp(Math.ceil(-Math.log10(resolution * 100)) + 1, 1, 7) : 1;
  return `${(rate * 100).toFixed(decimals)}%`;
}

/** A rate that has no interval, to three digits. */
export const rough = (rate) => `${Number((rate * 100).toPrecision(3))}%`;

const width = ({ interval }) => interval[1] - interval[0];
export const estimate = (arm) => percent(arm.mean, width(arm) / 2);
export const bounds = (arm, ends = arm.interval) =>
  ends.map((end) => percent(end, width(arm) / 2)).join(" – ");

/** Never rounds up to certainty, or down to impossibility. */
export function chance(probability) {
  if (probability > 0.999) return ">99.9%";
  return probability < 0.001 ? "<0.1%" : percent(probability, 0.01);
}

export const share = (weight) => (weight > 0 && weight < 0.001 ? "<0.1%" : percent(weight, 0.01));
export const signed = (ratio) =>
  `${ratio < 0 ? "−" : "+"}${number({ maximumFractionDigits: Math.abs(ratio) < 1 ? 1 : 0 })(Math.abs(ratio) * 100)}%`;

/** Exactly, as the definitions spell it: "4d 12h". */
export function setting(ms) {
  const lengths = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
  const parts = [];
  for (const [unit, length] of Object.entries(lengths)) {
    if (ms >= length) parts.push(`${Math.floor(ms / length)}${unit}`);
    ms %= length;
  }
  return parts.join(" ") || "0s";
}

/** Roughly, for an age. */
export function duration(ms) {
  const seconds = Math.max(0, ms / 1000);
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 100 * 3600
    ? `${Number((seconds / 3600).toFixed(1))} h`
    : `${Math.round(seconds / 86400)} d`;
}

/** In the reader's own zone, which it names. */
export const moment = (time) =>
  new Date(time).toLocaleString(undefined, {
    weekday: "short",
    year: "numeric",
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
    timeZoneName: "short",
  });

/** At most `most` characters of a name, which take in the place where it parts from the nearest of `others`. */
export function shorten(name, others, most) {
  const own = [...name];
  if (own.length <= most) return name;
  const shared = (other) => [...other, null].findIndex((character, at) => character !== own[at]);
  const parting = Math.max(0, ...others.filter((other) => other !== name).map(shared));
  const from = parting < most - 1 ? 0 : Math.min(parting - 3, own.length - most + 1);
  const kept = from ? ["…", ...own.slice(from)] : own;
  return (kept.length > most ? [...kept.slice(0, most - 1), "…"] : kept).join("");
}

/** Keeps a right-to-left name from turning the figures beside it, where there can be no <bdi>. */
export const isolate = (name) => `\u2068${name}\u2069`;

/** A check's name as a title. */
export const title = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
