// A row for each arm: its estimates, its share of traffic, and what became of its units.

import { informed } from "../charts/densities.js";
import { ArmLabel } from "../charts/series.js";
import { Badge, Card, Meter, Sentence, useFew } from "../common/controls.js";
import { bounds, chance, count, estimate, percent, share, signed } from "../common/format.js";
import { html } from "../common/html.js";
import { extent, scaleLinear } from "../vendor/d3.js";
import { liveMeaning } from "./posteriors.js";
import { STATUSES, hasLift, hasSettled, isRace, liftInterval } from "./standing.js";

const FEW = 10;
const FATES = ["successes", "failures", "pending", "missing"];
const NOTED = [
  ...["successes", "failures", "pending", "pending_successes", "missing"],
  ...["late", "early", "crossovers", "conflicts", "withdrawn", "assigned"],
];
const SINGULAR = {
  successes: "success",
  failures: "failure",
  pending_successes: "pending success",
  crossovers: "crossover",
  conflicts: "conflict",
};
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
  const noted = NOTED.filter((field) => row[field] > 0 && (field !== "assigned" || row.assigned !== row.units));
  const note = (field) => `${count(row[field])} ${row[field] === 1 ? (SINGULAR[field] ?? field) : field}`;
  return html`
    <div class="fates" aria-hidden="true">
      ${fates.map((fate) => html`<i class=${fate} style=${{ flexGrow: row[fate] }} />`)}
    </div>
    <small>${noted.map((field) => note(field).replace(/[ _]/g, "\u00a0")).join(" · ") || "No units yet"}</small>
  `;
}

function SettledRate({ row }) {
  const notes = [
    `Beta(${count(row.alpha)}, ${count(row.beta)})`,
    row.anytime_interval &&
      `Interval that holds however often you look: ${bounds(row, row.anytime_interval)}`,
  ];
  const soFar =
    row.pending_successes > 0 &&
    html`<small>${count(row.pending_successes)} of ${count(row.units)} converted so far</small>`;
  return html`<td data-label="Settled rate" title=${notes.filter(Boolean).join("\n")}>
    ${hasSettled(row) ? html`<${Estimate} arm=${row} />` : html`<span class="quiet">None settled</span>${soFar}`}
  </td>`;
}

/** `now` is the arm's live estimate, if it has one. */
function Best({ row, now }) {
  const settled = now && hasSettled(row) && html`<small>settled: ${chance(row.p_best)}</small>`;
  return html`${chance((now ?? row).p_best)}<${Meter} value=${(now ?? row).p_best} />${settled}`;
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
  const drawn = [...shown.filter(hasSettled), ...shown.map((row) => lively.get(row.arm)).filter(Boolean)];
  const x = scaleLinear(extent(informed(drawn).flatMap((arm) => arm.interval)), [3, 97]);
  const compared = snapshot.control !== null;
  const raced = isRace(snapshot);
  // To as many places as the terminal gives it.
  const lossResolution = rows.every((row) => row.mean >= 0.001) ? 2e-3 : 2e-5;
  const bestHeading = live ? "Live P(best)" : "P(best)";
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
    bestHeading,
    "Expected loss",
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
                ${live && html`<td data-label="Live rate">${now && row.units > 0 ? html`<${Estimate} arm=${now} />` : "–"}</td>`}
                <td class="whiskers">
                  ${hasSettled(row) && html`<${Whisker} arm=${row} kind="settled" x=${x} />`}
                  ${now && row.units > 0 && html`<${Whisker} arm=${now} kind="hollow" x=${x} />`}
                </td>
                <td data-label=${bestHeading}>${raced && (now || rows.some(hasSettled)) ? html`<${Best} row=${row} now=${now} />` : "–"}</td>
                <td data-label="Expected loss">${raced && hasSettled(row) ? percent(row.expected_loss, lossResolution) : "–"}</td>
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
