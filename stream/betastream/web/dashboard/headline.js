// The four things to read from across a room.

import { Icon, Meter, Name, Sentence } from "./controls.js";
import { chance, compact, count, signed } from "./format.js";
import { html } from "./html.js";

const Tile = ({ tone = "", label, value, children }) => html`
  <section class="card tile ${tone}">
    <h2>${label}</h2>
    <p class="value">${tone && html`<${Icon} name=${tone} />`}${value}</p>
    <div class="hint">${children}</div>
  </section>
`;

function Verdict({ snapshot: { winner, verdict }, leader }) {
  // The verdict looks only at periods whose windows have closed, so it may favour another arm for a while.
  const aside = verdict.leader !== null && verdict.leader !== leader?.arm ? "In the settled periods, " : "";
  const why = html`<${Sentence} of=${aside + verdict.message} />`;
  if (winner !== null)
    return html`<${Tile} tone="ok" label="Verdict" value=${html`<${Name} of=${winner} /> wins`}>${why}<//>`;
  if (verdict.state === "withheld")
    return html`<${Tile} tone="warning" label="Verdict" value="Withheld">${why}<//>`;
  return html`<${Tile} label="Verdict" value="No winner yet">${why}<//>`;
}

function Lift({ rows, leader, control }) {
  const rivals = rows.filter((row) => row.lift?.interval && row.successes + row.failures > 0);
  const rival =
    rivals.find((row) => row.arm === leader?.arm) ?? rivals.toSorted((a, b) => b.p_best - a.p_best)[0];
  if (!rival || rival.lift.relative === null) {
    return html`<${Tile} label="Lift over control" value="–"
      >${control === null ? "Name a control in the definitions to see it." : "Too few settled outcomes."}<//
    >`;
  }
  return html`
    <${Tile} label="Lift over control" value=${signed(rival.lift.relative)}>
      <${Name} of=${rival.arm} />, settled. 95% interval ${rival.lift.interval.map(signed).join(" to ")}
    <//>
  `;
}

export function Headline({ snapshot, rows, estimates, leader, series }) {
  const total = (field) => rows.reduce((sum, row) => sum + row[field], 0);
  const outranked = estimates.some((arm) => arm.p_best > leader?.p_best);
  const untried = outranked ? ", beside an arm that has only its prior" : "";
  const settled = total("successes") + total("failures");
  const fates = [
    `${compact(settled)} settled`,
    ...["pending", "missing"].map((fate) => `${compact(total(fate))} ${fate}`),
  ];
  return html`
    <div class="tiles">
      <${Verdict} snapshot=${snapshot} leader=${leader} />
      <${Tile} label="Leader" value=${leader ? html`<${Name} of=${leader.arm} />` : "None yet"}>
        ${
          leader
            ? html`${chance(leader.p_best)} chance of being best${untried}
                <div class=${series.look(leader.arm)}><${Meter} value=${leader.p_best} /></div>`
            : "No outcome has been counted."
        }
      <//>
      <${Lift} rows=${rows} leader=${leader} control=${snapshot.control} />
      <${Tile} label="Units" value=${total("units") < 1e7 ? count(total("units")) : compact(total("units"))}>
        ${fates.join(", ")}
      <//>
    </div>
  `;
}
