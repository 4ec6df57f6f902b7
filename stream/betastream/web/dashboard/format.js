// Numbers and times as people read them.

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const number = (options) => new Intl.NumberFormat("en", options).format;

export const count = number();
export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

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

export function shorten(name, most) {
  const characters = [...name];
  const tail = Math.floor(most / 3);
  return characters.length > most
    ? `${characters.slice(0, most - tail - 1).join("")}…${characters.slice(-tail).join("")}`
    : name;
}

/** Keeps a right-to-left name from turning the figures beside it, where there can be no <bdi>. */
export const isolate = (name) => `\u2068${name}\u2069`;

/** A check's name as a title. */
export const title = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
