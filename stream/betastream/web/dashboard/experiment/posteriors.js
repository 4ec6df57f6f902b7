// The densities, and beside them the chance that a rate lies in a range.

import { cdf } from "../charts/beta.js";
import { Densities } from "../charts/densities.js";
import { ArmLabel, Legend } from "../charts/series.js";
import { Card, Meter, Segments } from "../common/controls.js";
import { chance, plural, setting } from "../common/format.js";
import { html, useState } from "../common/html.js";
import { usePrinting } from "../common/printing.js";
import { hasSettled } from "./standing.js";

/** What a live estimate measures. Until the first window closes, that is not yet the whole rate. */
export const liveMeaning = (live) =>
  live.whole_window
    ? "allows for units that are still pending"
    : `is the share converted within ${setting(live.age_ms)}, not the whole window`;

/** The range as rates, or null if the text is not one. An empty end is open. */
function readRange(texts) {
  const [from, to] = texts.map((text, end) =>
    text.trim() === "" ? end : Number(text.replace(",", ".").replace("%", "")) / 100,
  );
  return from >= 0 && from <= to && to <= 1 ? [from, to] : null;
}

/** Until the reader types, ask about the round range around an arm's interval. */
function suggestRange({ interval: [from, to] }) {
  const step = 10 ** Math.floor(Math.log10(Math.max(1e-9, (to - from) / 2)));
  const ends = [Math.floor(from / step), Math.ceil(to / step)];
  return ends.map((steps) => String(Number((Math.min(1, steps * step) * 100).toPrecision(9))));
}

export function Posteriors({ settled, live, leader, series }) {
  const [choice, setChoice] = useState("live");
  const [typed, setTyped] = useState(null);
  const showsLive = live && choice === "live";
  const estimates = showsLive ? live.arms : settled;
  const unsettled = new Set(showsLive ? [] : settled.filter((row) => !hasSettled(row)).map((row) => row.arm));
  const printing = usePrinting();
  const answered = estimates.filter((arm) => printing || series.featured.includes(arm.arm));
  const unlisted = estimates.length - answered.length;
  const texts = typed ?? suggestRange(leader ?? estimates[0]);
  const range = readRange(texts);
  const field = (end, label) => html`
    <label
      >${label}
      <span class="percent"
        ><input
          inputmode="decimal"
          value=${texts[end]}
          onFocus=${() => setTyped(texts)}
          onInput=${(event) => setTyped(texts.with(end, event.target.value))}
      /></span>
    </label>
  `;
  const switcher =
    live &&
    html`<${Segments}
      label="Estimate"
      choices=${[
        ["live", "Live"],
        ["settled", "Settled"],
      ]}
      value=${choice}
      onChoose=${setChoice}
    />`;
  const hint = showsLive
    ? `The live estimate ${liveMeaning(live)}.`
    : unsettled.size === settled.length
      ? "No unit has settled yet, so these are the priors."
      : "Where each arm's true rate may lie. A narrower curve is a surer one.";
  return html`
    <${Card} area="posteriors" heading="Posterior densities" hint=${hint} tools=${switcher}>
      <${Densities} estimates=${estimates} unsettled=${unsettled} series=${series} band=${range} />
      <${Legend} series=${series} />
    <//>
    <${Card}
      area="between"
      heading="Chance that the rate lies…"
      hint="The shaded range, by the ${showsLive ? "live" : "settled"} estimate."
    >
      <div class="range">${field(0, "between")}${field(1, "and")}</div>
      ${
        range
          ? html`<ul class="answers">
              ${answered.map((arm) => {
                const probability = cdf(arm, range[1]) - cdf(arm, range[0]);
                return html`<li class=${series.look(arm.arm)}>
                  <${ArmLabel} series=${series} arm=${arm.arm} /><b>${chance(probability)}</b
                  ><${Meter} value=${probability} />
                </li>`;
              })}
              ${unlisted > 0 && html`<li class="hint">${plural(unlisted, "more arm")}: pick one under Arms.</li>`}
            </ul>`
          : html`<p class="nothing" role="alert">Give two percentages from 0 to 100, the lower first.</p>`
      }
    <//>
  `;
}
