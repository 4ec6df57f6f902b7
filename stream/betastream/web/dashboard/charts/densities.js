// Each arm's posterior density, overlaid.

import { Canvas } from "../common/controls.js";
import { estimate, isolate, shorten } from "../common/format.js";
import { html } from "../common/html.js";
import { extent, scaleLinear } from "../vendor/d3.js";
import { density } from "./beta.js";
import { path, rateTicks, roundRates } from "./scale.js";
import { Marker } from "./series.js";

const STEPS = 120;
const MOST_CURVES = 60;
const MOST_LABELS = 4;
// A spike is cut off at this many times the lowest peak, or it would flatten every other curve.
const TALLEST = 15;
const [TOP, BOTTOM, SIDE] = [34, 26, 18];
const [LABEL_HEIGHT, CHARACTER_WIDTH] = [17, 7.4];
const NUDGES = [0, 1, 2].flatMap((up) => [0, 0.5, -0.5, 1, -1].map((across) => [across, up]));

/** Leaves out an arm that has almost no data beside the others: it is nearly flat, and would set the scale. */
export function informed(arms) {
  const size = (arm) => arm.alpha + arm.beta;
  const most = Math.max(...arms.map(size));
  return arms.filter((arm) => size(arm) >= Math.min(100, most / 50));
}

/** The arm's interval, stretched about its mean. */
function reach({ mean, interval }, stretch) {
  const half = Math.max(mean - interval[0], interval[1] - mean);
  return [Math.max(0, mean - stretch * half), Math.min(1, mean + stretch * half)];
}

function curve(arm, [low, high]) {
  const [from, to] = reach(arm, 2.8).map((end) => Math.min(high, Math.max(low, end)));
  // Midpoints, since a density may be infinite at 0 and 1.
  const rates = Array.from({ length: STEPS }, (_, step) => from + ((step + 0.5) / STEPS) * (to - from));
  const points = rates.map((rate) => [rate, density(arm, rate) || 0]);
  return {
    arm,
    points,
    peak: points.reduce((best, point) => (point[1] > best[1] * 1.000001 ? point : best), points[STEPS / 2]),
  };
}

/** Puts each label over its peak, or as near as it can without covering another. */
function place(labels, width) {
  const placed = [];
  for (const label of labels.toSorted((a, b) => a.y - b.y)) {
    const half = ([...label.text].length * CHARACTER_WIDTH) / 2;
    const spots = NUDGES.map(([across, up]) => ({
      x: Math.min(width - half, Math.max(half, label.x + across * half)),
      y: label.y - 13 - up * LABEL_HEIGHT,
    }));
    const clears = (spot, other) =>
      Math.abs(other.x - spot.x) > other.half + half || Math.abs(other.y - spot.y) > LABEL_HEIGHT - 1;
    const free = spots.find((spot) => spot.y > 10 && placed.every((other) => clears(spot, other)));
    if (free) placed.push({ ...label, ...free, half });
  }
  return placed;
}

/** `band` is a range of rates to shade, or null. The arms in `unsettled` have only their priors. */
export function Densities({ estimates, unsettled, series, band }) {
  const featured = estimates.filter((arm) => series.featured.includes(arm.arm));
  const others = estimates.filter((arm) => !featured.includes(arm)).sort((a, b) => b.p_best - a.p_best);
  const scaling = informed(featured);
  const labelled = scaling
    .toSorted((a, b) => b.p_best - a.p_best)
    .filter((arm, rank) => rank < MOST_LABELS || arm.arm === series.picked);
  const domain = roundRates(extent(scaling.flatMap((arm) => reach(arm, 1.7))));
  const curves = [...others.slice(0, MOST_CURVES), ...featured].map((arm) => curve(arm, domain));
  const heights = (some) => extent(some.map(({ peak }) => peak[1]));
  const [lowest] = heights(curves.filter(({ arm }) => scaling.includes(arm)));
  const [, highest] = heights(curves);
  const ceiling = Math.min(highest, TALLEST * lowest) || 1;

  const draw = (width, height) => {
    const floor = height - BOTTOM;
    const x = scaleLinear(domain, [SIDE, width - SIDE]);
    const scaled = scaleLinear([0, ceiling], [floor, TOP]);
    const y = (value) => Math.max(TOP - 8, scaled(value));
    const labels = curves
      .filter(({ arm }) => labelled.includes(arm))
      .map(({ arm, peak }) => ({
        arm: arm.arm,
        text: `${isolate(shorten(arm.arm, series.featured, 14))} ${unsettled.has(arm.arm) ? "(prior)" : estimate(arm)}`,
        x: x(peak[0]),
        y: y(peak[1]),
      }));
    const [left, right] = (band ?? []).map((rate) => Math.min(width - SIDE, Math.max(SIDE, x(rate))));
    return html`
      <svg
        width=${width}
        height=${height}
        viewBox="0 0 ${width} ${height}"
        role="img"
        aria-label="Posterior densities. The table of arms has the same figures."
      >
        ${band && html`<rect class="band" x=${left} width=${right - left} y="0" height=${floor} />`}
        ${rateTicks(x, width / 80).map(
          ({ value, label }) => html`
            <path class="rule" d="M${x(value)},0V${floor}" />
            <text class="tick" x=${x(value)} y=${height - 6} text-anchor="middle">${label}</text>
          `,
        )}
        ${curves.map(({ arm, points, peak }) => {
          const line = path(points.map(([rate, value]) => [x(rate), y(value)]));
          return html`
            <g key=${arm.arm} class="moving ${series.look(arm.arm)}">
              <path class="area" d="${line}V${floor}H${x(points[0][0])}z" />
              <path class="line" d=${line} />
              ${scaling.includes(arm) && html`<${Marker} series=${series} arm=${arm.arm} x=${x(peak[0])} y=${y(peak[1])} />`}
            </g>
          `;
        })}
        <path class="axis" d="M0,${floor}H${width}" />
        ${place(labels, width).map(
          (label) => html`
            <g key="label ${label.arm}" class="moving ${series.look(label.arm)}">
              <text
                class="label"
                text-anchor="middle"
                style=${{ transform: `translate(${label.x}px, ${label.y}px)` }}
                >${label.text}</text
              >
            </g>
          `,
        )}
      </svg>
    `;
  };
  return html`<${Canvas} kind="tall" onPaper=${{ width: 760, height: 220 }} draw=${draw} />`;
}
