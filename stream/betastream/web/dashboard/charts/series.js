// Tells arms apart. A few get a colour, a dash and a marker each, so that colour is never needed; the rest are grey.

import { Name } from "../common/controls.js";
import { html, useRef, useState } from "../common/html.js";

const MARKERS = [
  "M-4.5 0a4.5 4.5 0 109 0a4.5 4.5 0 10-9 0",
  "M-4-4h8v8h-8z",
  "M0-5.2l5.2 9H-5.2z",
  "M0-5.6L5.6 0 0 5.6-5.6 0z",
  "M0 5.2l5.2-9H-5.2z",
  "M-1.8-5h3.6v3.2H5v3.6H1.8V5h-3.6V1.8H-5v-3.6h3.2z",
];
// An arm keeps its look until it falls this far down the ranking, so that the charts do not flicker.
const KEPT_TO_RANK = 9;

/**
 * `estimates` has each arm's `p_best`. The control, and an arm that the reader has picked, are always featured.
 * Gives the featured arms' names, and `look(arm)`: the classes that style whatever is drawn for it.
 */
export function useSeries(estimates, control) {
  const [picked, setPicked] = useState(null);
  const slots = useRef([]);
  const names = estimates.map((arm) => arm.arm);
  const ranked = estimates.toSorted((a, b) => b.p_best - a.p_best).map((arm) => arm.arm);
  const kept = ranked.slice(0, KEPT_TO_RANK).filter((name) => slots.current.includes(name));
  const wanted = new Set(
    [picked, control, ...ranked.slice(0, 3), ...kept, ...ranked].filter((name) => names.includes(name)),
  );
  const chosen = [...wanted].slice(0, MARKERS.length);
  const newcomers = names.filter((name) => chosen.includes(name) && !slots.current.includes(name));
  slots.current = MARKERS.map((_, slot) =>
    chosen.includes(slots.current[slot]) ? slots.current[slot] : newcomers.shift(),
  );

  const taken = slots.current;
  return {
    featured: names.filter((name) => chosen.includes(name)),
    others: names.length - chosen.length,
    picked,
    pick: (name) => setPicked(name === picked ? null : name),
    marker: (name) => MARKERS[taken.indexOf(name)],
    look: (name) =>
      `series slot-${taken.includes(name) ? taken.indexOf(name) : "none"} ${picked !== null && name !== picked ? "faded" : ""}`,
  };
}

export const Marker = ({ series, arm, x, y }) =>
  series.marker(arm) &&
  html`<path class="marker" d=${series.marker(arm)} style=${{ transform: `translate(${x}px, ${y}px)` }} />`;

const Key = ({ series, arm }) => html`
  <svg class="key ${series.look(arm)}" viewBox="0 0 34 14" aria-hidden="true">
    <path class="line" d="M0 7H34" />
    <${Marker} series=${series} arm=${arm} x="17" y="7" />
  </svg>
`;

export const ArmLabel = ({ series, arm }) => html`
  <button class="arm" aria-pressed=${series.picked === arm} onClick=${() => series.pick(arm)}>
    <${Key} series=${series} arm=${arm} /><${Name} of=${arm} />
  </button>
`;

/** `rest` says what became of the arms that are not featured. */
export const Legend = ({ series, rest = "more" }) => html`
  <div class="legend">
    ${series.featured.map((arm) => html`<${ArmLabel} key=${arm} series=${series} arm=${arm} />`)}
    ${series.others > 0 && html`<span class="arm quiet"><${Key} series=${series} arm="" />${series.others} ${rest}</span>`}
  </div>
`;
