// Lines over time, one an arm, with a readout under the pointer.

import { Canvas, Name } from "../common/controls.js";
import { moment } from "../common/format.js";
import { html, useState } from "../common/html.js";
import { scaleLinear, scaleTime } from "../vendor/d3.js";
import { path, rateTicks, timeTicks } from "./scale.js";
import { Marker } from "./series.js";

const [TOP, RIGHT, BOTTOM, MARKER] = [10, 12, 26, 6];

/** A value holds until the next one. */
const stairs = (points) =>
  points.flatMap(([x, y], index) =>
    index
      ? [
          [x, points[index - 1][1]],
          [x, y],
        ]
      : [[x, y]],
  );

/**
 * `moments` is a list of {time, arms}, where `arms` maps a name to its figures. From those, `value` gives
 * the rate to draw (or undefined), `band` a range around it, and `describe` the readout.
 */
export function TimeChart({ label, moments, series, domain, value, band, describe, stepped }) {
  const [pointer, setPointer] = useState(null);
  const span = [moments[0].time, moments.at(-1).time];
  const figures = (arm, at) =>
    at.arms.has(arm) && value(at.arms.get(arm)) !== undefined ? at.arms.get(arm) : null;
  const shape = stepped ? stairs : (points) => points;

  const draw = (width, height) => {
    const scaled = scaleLinear(domain, [height - BOTTOM, TOP]);
    const ticks = rateTicks(scaled, height / 30);
    const left = 12 + 7 * Math.max(...ticks.map((tick) => tick.label.length));
    const x = scaleTime(span, [left, width - RIGHT]);
    // What is off the scale goes just far enough out to be clipped.
    const y = (rate) => Math.min(height + BOTTOM, Math.max(-height, scaled(rate)));
    const plot = { y: TOP - MARKER, width, height: height - BOTTOM - TOP + 2 * MARKER };
    const distance = (at) => Math.abs(x(at.time) - pointer);
    const under =
      pointer === null
        ? null
        : moments.reduce((nearest, at) => (distance(at) < distance(nearest) ? at : nearest));

    const line = (arm) => {
      const known = moments.filter((at) => figures(arm, at));
      if (known.length === 0) return null;
      const trace = (read) => shape(known.map((at) => [x(at.time), y(read(at.arms.get(arm)))]));
      const marked = known.includes(under) ? under : known.at(-1);
      return html`
        <g key=${arm} class=${series.look(arm)}>
          ${band && html`<path class="area" d="${path([...trace((each) => band(each)[0]), ...trace((each) => band(each)[1]).reverse()])}z" />`}
          <path class="line" d=${path(trace(value))} />
          <${Marker} series=${series} arm=${arm} x=${x(marked.time)} y=${y(value(marked.arms.get(arm)))} />
        </g>
      `;
    };
    const follow = (event) => setPointer(event.clientX - event.currentTarget.getBoundingClientRect().left);
    return html`
      <svg
        width=${width}
        height=${height}
        viewBox="0 0 ${width} ${height}"
        role="img"
        aria-label=${label}
        onPointerMove=${follow}
        onPointerDown=${follow}
        onMouseLeave=${() => setPointer(null)}
      >
        ${ticks.map(
          (tick) => html`
            <path class="rule" d="M${left},${y(tick.value)}H${width - RIGHT}" />
            <text class="tick" x=${left - 8} y=${y(tick.value) + 4} text-anchor="end">${tick.label}</text>
          `,
        )}
        ${timeTicks(x, width / 70)
          .filter((tick) => x(tick.value) < width - 26)
          .map(
            (tick) =>
              html`<text class="tick" x=${x(tick.value)} y=${height - 5} text-anchor="middle"
                >${tick.label}</text
              >`,
          )}
        ${under && html`<path class="axis" d="M${x(under.time)},${TOP}V${height - BOTTOM}" />`}
        <svg ...${plot} viewBox="0 ${plot.y} ${width} ${plot.height}">${series.featured.map(line)}</svg>
      </svg>
      ${
        under &&
        html`<dl class="readout ${pointer > width / 2 ? "left" : "right"}">
          <div class="quiet">${moment(under.time)}</div>
          ${series.featured
            .filter((arm) => figures(arm, under))
            .map(
              (arm) =>
                html`<div>
                  <dt><${Name} of=${arm} /></dt>
                  <dd>${describe(under.arms.get(arm))}</dd>
                </div>`,
            )}
        </dl>`
      }
    `;
  };
  return html`<${Canvas} kind="short" onPaper=${{ width: 760, height: 170 }} draw=${draw} />`;
}
