// The pieces that every view is built from.

import { count } from "./format.js";
import { html, useLayoutEffect, useRef, useState } from "./html.js";
import { usePrinting } from "./printing.js";

const LONG_NAME = 24;
const ICONS = {
  ok: "M3.5 8.5l3 3 6-7",
  warning: "M8 2l6.5 11.5H1.5zM8 6.5v3M8 11.5v.1",
  waiting: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3.2l2 1.3",
  theme: "M13.5 9.5A6 6 0 016.5 2.5a6 6 0 107 7z",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

/** A user's name for something: whole, since any part may be what tells it from another. It cannot turn the text around it. */
export const Name = ({ of }) =>
  html`<bdi class="name ${of.length > LONG_NAME ? "long" : ""}">${of.replaceAll("\n", "↵")}</bdi>`;

/** One of the snapshot's sentences. It may hold names, so it is tamed as they are, and `settings` in backticks. */
export const Sentence = ({ of }) =>
  of
    .replace(/\p{Bidi_Control}/gu, "")
    .split("`")
    .map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

/** A state always has an icon and words, as well as a colour. */
export const Badge = ({ tone = "", children }) =>
  html`<span class="badge ${tone}">${tone && html`<${Icon} name=${tone} />`}${children}</span>`;

export const Notice = ({ children }) =>
  html`<p class="notice" role="alert"><${Icon} name="warning" /><span>${children}</span></p>`;

export const Meter = ({ value }) =>
  html`<span class="meter" aria-hidden="true"><i style=${{ width: `${value * 100}%` }} /></span>`;

export const Card = ({ area, heading, hint, tools, children }) => html`
  <section class="card ${area}">
    <header>
      <div>
        <h2>${heading}</h2>
        ${hint && html`<p class="hint">${hint}</p>`}
      </div>
      ${tools}
    </header>
    ${children}
  </section>
`;

/** `choices` is a list of [value, label]. */
export const Segments = ({ label, choices, value, onChoose }) => html`
  <div class="segments" role="group" aria-label=${label}>
    ${choices.map(([choice, text]) => html`<button aria-pressed=${choice === value} onClick=${() => onChoose(choice)}>${text}</button>`)}
  </div>
`;

/** The first few of a long list, and a button for the rest. On paper, all. */
export function useFew(items, few, noun) {
  const [all, setAll] = useState(false);
  const printing = usePrinting();
  const label = all ? `Show only ${few}` : `Show all ${count(items.length)} ${noun}`;
  const button =
    items.length > few && html`<button class="more" onClick=${() => setAll(!all)}>${label}</button>`;
  return [all || printing ? items : items.slice(0, few), button];
}

/**
 * A box whose size the stylesheet sets. `draw` is given that size, so that text is never stretched.
 * No script can measure a printed page, so there it is given the size `onPaper`, and its viewBox fits it in.
 */
export function Canvas({ kind, onPaper, draw }) {
  const box = useRef();
  const [measured, setMeasured] = useState(null);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setMeasured(contentRect));
    observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const size = usePrinting() ? onPaper : measured;
  return html`<div class="canvas ${kind}" ref=${box}>
    ${size?.width > 0 && draw(size.width, size.height)}
  </div>`;
}
