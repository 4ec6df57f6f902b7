// Axes: from values to pixels, and round values to label.

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const TIME_STEPS = [
  ...[1, 2, 5, 15, 30].map((n) => n * 1000),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 30, 90, 180, 365].map((n) => n * DAY),
];

export const linear =
  ([from, to], [start, end]) =>
  (value) =>
    start + ((value - from) / (to - from || 1)) * (end - start);

export const extent = (values) =>
  values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

function multiples([from, to], step, shift = 0) {
  const first = Math.ceil((from - shift) / step - 1e-9);
  const last = Math.floor((to - shift) / step + 1e-9);
  return Array.from({ length: Math.max(0, last - first + 1) }, (_, index) => (first + index) * step + shift);
}

function roundStep(span, most) {
  const power = 10 ** Math.floor(Math.log10(span / most));
  return [1, 2, 5, 10].map((n) => n * power).find((step) => span / step <= most + 1e-9);
}

/** Widens a range of rates to round ends, so that a live axis moves seldom. */
export function roundRates([from, to]) {
  const step = roundStep(Math.max(to - from, 1e-9), 16);
  const low = Math.max(0, Math.floor(from / step) * step);
  return [low, Math.min(1, Math.max(low + step, Math.ceil(to / step) * step))];
}

export function rateTicks(domain, most) {
  const step = roundStep(domain[1] - domain[0] || 1, Math.max(2, most));
  const decimals = Math.max(0, Math.ceil(-Math.log10(step * 100) - 1e-9));
  return multiples(domain, step).map((value) => ({ value, label: `${(value * 100).toFixed(decimals)}%` }));
}

export function timeTicks(domain, most) {
  const least = (domain[1] - domain[0]) / Math.max(2, most);
  const step = TIME_STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  const clock = {
    hour: "2-digit",
    minute: "2-digit",
    second: step < MINUTE ? "2-digit" : undefined,
    hourCycle: "h23",
  };
  const day = step < 90 * DAY ? { month: "short", day: "numeric" } : { month: "short", year: "numeric" };
  return multiples(domain, step, new Date(domain[1]).getTimezoneOffset() * MINUTE).map((value) => {
    const date = new Date(value);
    const midnight = date.getHours() + date.getMinutes() + date.getSeconds() === 0;
    return { value, label: date.toLocaleString(undefined, step >= DAY || midnight ? day : clock) };
  });
}

export const path = (points) =>
  points.map(([x, y], index) => `${index ? "L" : "M"}${x.toFixed(1)},${y.toFixed(1)}`).join("");
