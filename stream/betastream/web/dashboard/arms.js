// A row for each arm: its estimates, its share of traffic, and what became of its units.

import { Badge, Card, Meter, Sentence, useFew } from "./controls.js";
import { informed } from "./densities.js";
import { bounds, chance, count, estimate, share, signed } from "./format.js";
import { html } from "./html.js";
import { liveMeaning } from "./posteriors.js";
import { ArmLabel } from "./series.js";
import { STATUSES, hasLift, liftInterval } from "./standing.js";
import { extent, scaleLinear } from "./vendor/d3.js";

const FEW = 10;
const FATES = ["successes", "failures", "pending", "missing"];
const ODDITIES = ["late", "early", "crossovers", "conflicts", "withdrawn"];
const LIKE_WITH_LIKE =
  " P(best) and lift compare like with like: by the arm assigned, among units enrolled at the same time. So they may differ from what the rates suggest.";

export const byArm = (arms) => new Map(arms.map((arm) => [arm.arm, arm]));

function Whisker({ arm, kind, x }) {
  if (x(arm.mean) < 0 || x(arm.mean) > 100) return html`<small>off the scale</small>`;
  const at = (rate) => `${Math.min(100, Math.max(0, x(rate)))}%`;
  return html`
    <svg class="whisker ${kind}" aria-hidden="true">
      <line x1=${at(arm.interval[0])} x2=${at(arm.interval[1])} y1="50%" y2="50%" />
      <circle cx=${at(arm.mean)} cy="50%" r="4" />
    </svg>
  `;
}

const Estimate = ({ arm }) => html`<b>${estimate(arm)}</b><small>${bounds(arm)}</small>`;

function Fates({ row }) {
  const fates = FATES.filter((fate) => row[fate] > 0);
  const noted = [...fates, ...ODDITIES.filter((oddity) => row[oddity] > 0)];
  return html`
    <div class="fates" aria-hidden="true">
      ${fates.map((fate) => html`<i class=${fate} style=${{ flexGrow: row[fate] }} />`)}
    </div>
    <small>${noted.map((field) => `${count(row[field])}\u00a0${field}`).join(" · ") || "No units yet"}</small>
  `;
}

function SettledRate({ row }) {
  const notes = [
    `Beta(${count(row.alpha)}, ${count(row.beta)})`,
    row.anytime_interval &&
      `Interval that holds however often you look: ${bounds(row, row.anytime_interval)}`,
  ];
  return html`<td data-label="Settled rate" title=${notes.filter(Boolean).join("\n")}>
    <${Estimate} arm=${row} />
  </td>`;
}

function Lift({ row, control, decided }) {
  if (row.arm === control) return html`<span class="quiet">control</span>`;
  if (!hasLift(row)) return "–";
  const { anytime, range } = liftInterval(row.lift, decided);
  return html`${signed(row.lift.relative)}<small>${anytime && "anytime: "}${range}</small>`;
}

function Standing({ enrolment: { arm, status }, verdict }) {
  const known = STATUSES[status];
  const beatsControl = verdict.beats_control?.includes(arm);
  if (!known && !beatsControl) return null;
  return html`<div class="badges">
    ${known && html`<span title=${known.meaning}><${Badge} tone=${known.tone}>${known.label}<//></span>`}
    ${beatsControl && html`<${Badge} tone="ok">Beats control<//>`}
  </div>`;
}

export function Arms({ snapshot, rows, live, decided, series }) {
  const enrolled = byArm(snapshot.arms);
  const lively = byArm(live?.arms ?? []);
  const best = (row) => (lively.get(row.arm) ?? row).p_best;
  const ordered =
    rows.length > FEW
      ? rows.toSorted(
          (a, b) => (b.arm === snapshot.control) - (a.arm === snapshot.control) || best(b) - best(a),
        )
      : rows;
  const [shown, more] = useFew(ordered, FEW, "arms");
  const drawn = [...shown, ...shown.map((row) => lively.get(row.arm)).filter(Boolean)];
  const x = scaleLinear(extent(informed(drawn).flatMap((arm) => arm.interval)), [3, 97]);
  const compared = snapshot.control !== null;
  const key = html`<div class="legend">
    ${FATES.map((fate) => html`<span class="fate"><i class=${fate} />${fate}</span>`)}
  </div>`;
  const aboutLive = live ? ` The live rate (hollow) ${liveMeaning(live)}.` : "";
  const adjusted = rows.some(({ alpha, beta, compared: own }) => own && (own.alpha !== alpha || own.beta !== beta));
  const hint = html`<${Sentence} of=${snapshot.allocation.message + aboutLive + (adjusted ? LIKE_WITH_LIKE : "")} />`;
  const headings = [
    "Arm",
    "Settled rate",
    live && "Live rate",
    "95% interval",
    "P(best)",
    "Weight",
    compared && "Lift",
    "Units",
  ];
  return html`
    <${Card} area="wide" heading="Arms" hint=${hint} tools=${key}>
      <table class="stacking arms">
        <thead>
          <tr>
            ${headings.filter(Boolean).map((text) => html`<th scope="col">${text}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${shown.map((row) => {
            const now = lively.get(row.arm);
            const enrolment = enrolled.get(row.arm);
            return html`
              <tr key=${row.arm} class=${series.look(row.arm)}>
                <th scope="row">
                  <${ArmLabel} series=${series} arm=${row.arm} />
                  <${Standing} enrolment=${enrolment} verdict=${snapshot.verdict} />
                </th>
                <${SettledRate} row=${row} />
                ${live && html`<td data-label="Live rate">${now ? html`<${Estimate} arm=${now} />` : "–"}</td>`}
                <td class="whiskers">
                  <${Whisker}
                    arm=${row}
                    kind="settled"
                    x=${x}
                  />${now && html`<${Whisker} arm=${now} kind="hollow" x=${x} />`}
                </td>
                <td data-label="P(best)">${chance(best(row))}<${Meter} value=${best(row)} /></td>
                <td data-label="Weight">${share(enrolment.weight)}<${Meter} value=${enrolment.weight} /></td>
                ${compared && html`<td data-label="Lift"><${Lift} row=${row} control=${snapshot.control} decided=${decided} /></td>`}
                <td data-label="Units" class="units"><${Fates} row=${{ ...enrolment, ...row }} /></td>
              </tr>
            `;
          })}
        </tbody>
      </table>
      ${more}
    <//>
  `;
}
