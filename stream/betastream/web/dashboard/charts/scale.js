// Axes. D3 maps values to pixels and chooses the round ones; the labels are ours.

import { scaleLinear } from "../vendor/d3.js";

const [MINUTE, DAY] = [60_000, 86_400_000];

/** Widens a range of rates to round ends, so that a live axis moves seldom. */
export function roundRates([from, to]) {
  const low = Math.min(from, 1 - 1e-9);
  return scaleLinear([low, Math.max(to, low + 1e-9)], [0, 1]).nice(12).domain();
}

/** D3 may give half as many again as it is asked for, and their labels would touch. */
function fitting(scale, most) {
  let count = Math.max(2, Math.floor(most));
  while (count > 2 && scale.ticks(count).length > most) count--;
  return count;
}

export function rateTicks(scale, most) {
  const count = fitting(scale, most);
  const format = scale.tickFormat(count, "%");
  return scale.ticks(count).map((value) => ({ value, label: format(value) }));
}

/** Intl writes the labels, since D3's own are in American English whoever reads them. */
export function timeTicks(scale, most) {
  const dates = scale.ticks(fitting(scale, most));
  const step = dates[1] - dates[0];
  const clock = {
    hour: "2-digit",
    minute: "2-digit",
    second: step < MINUTE ? "2-digit" : undefined,
    hourCycle: "h23",
  };
  const day = step > 27 * DAY ? { month: "short", year: "numeric" } : { month: "short", day: "numeric" };
  return dates
    .filter((date) => date.getMilliseconds() === 0)
    .map((date) => {
      const midnight = date.getHours() + date.getMinutes() + date.getSeconds() === 0;
      return { value: date, label: date.toLocaleString(undefined, midnight ? day : clock) };
    });
}

export const path = (points) =>
  points.map(([x, y], index) => `${index ? "L" : "M"}${x.toFixed(1)},${y.toFixed(1)}`).join("");
