// Each arm beside the control, on the metrics where it must not be worse.

import { ArmLabel } from "../charts/series.js";
import { Badge, Card, Name, Sentence, useFew } from "../common/controls.js";
import { estimate, signed } from "../common/format.js";
import { html } from "../common/html.js";
import { hasLift, hasSettled, liftInterval, takingPart } from "./standing.js";

const HEADINGS = ["Arm", "Metric", "Rate", "Control's rate", "Lift"];

const rate = (row) => (row && hasSettled(row) ? estimate(row) : "–");

function Row({ name, metric, row, control, fails, series }) {
  return html`
    <tr>
      <th scope="row">
        <${ArmLabel} series=${series} arm=${row.arm} />
        ${fails && html`<div class="badges"><${Badge} tone="warning">Fails it<//></div>`}
      </th>
      <td data-label="Metric"><${Name} of=${name} /><small>${metric.better} is better</small></td>
      <td data-label="Rate">${rate(row)}</td>
      <td data-label="Control's rate">${rate(metric.arms.find(({ arm }) => arm === control))}</td>
      <td data-label="Lift">
        ${hasLift(row) ? html`${signed(row.lift.relative)}<small>anytime: ${liftInterval(row.lift, true).range}</small>` : "–"}
      </td>
    </tr>
  `;
}

export function Guardrails({ snapshot, series }) {
  const { control, checks, metrics } = snapshot;
  const failed = checks.guardrails?.evidence.failed ?? [];
  const judged = takingPart(snapshot);
  const rows = Object.entries(metrics)
    .filter(([, metric]) => metric.guardrail)
    .flatMap(([name, metric]) =>
      metric.arms
        .filter(({ arm }) => arm !== control && judged.has(arm))
        .map((row) => ({
          name,
          metric,
          row,
          fails: failed.some((each) => each.arm === row.arm && each.metric === name),
        })),
    )
    .sort((a, b) => b.fails - a.fails);
  const [shown, more] = useFew(rows, 8, "comparisons");
  if (rows.length === 0) return null;
  return html`
    <${Card} area="wide" heading="Guardrails" hint=${html`<${Sentence} of=${checks.guardrails?.message ?? ""} />`}>
      <table class="stacking">
        <thead>
          <tr>
            ${HEADINGS.map((text) => html`<th scope="col">${text}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${shown.map((each) => html`<${Row} ...${each} control=${control} series=${series} />`)}
        </tbody>
      </table>
      ${more}
    <//>
  `;
}
