// The four things to read from across a room.

import { Icon, Meter, Name } from "./controls.js";
import { chance, compact, count, plural, signed } from "./format.js";
import { html } from "./html.js";

const Tile = ({ tone = "", label, value, children }) => html`
  <section class="card tile ${tone}">
    <h2>${label}</h2>
    <p class="value">${tone && html`<${Icon} name=${tone} />`}${value}</p>
    <div class="hint">${children}</div>
  </section>
`;

function Verdict({ snapshot: { winner, verdict } }) {
  if (winner !== null) return html`<${Tile} tone="ok" label="Verdict" value=${html`<${Name} of=${winner} /> wins`}>${verdict.message}<//>`;
  if (verdict.state === "withheld") return html`<${Tile} tone="warning" label="Verdict" value="Withheld">${verdict.message}<//>`;
  return html`<${Tile} label="Verdict" value="No winner yet">${verdict.message}<//>`;
}

function Lift({ rows, leader, control }) {
  const rivals = rows.filter((row) => row.lift?.interval && row.successes + row.failures > 0);
  const rival = rivals.find((row) => row.arm === leader?.arm) ?? rivals.toSorted((a, b) => b.p_best - a.p_best)[0];
  if (!rival || rival.lift.relative === null) {
    return html`<${Tile} label="Lift over control" value="–">${control === null ? "Name a control in the definitions to see it." : "Too few settled outcomes."}<//>`;
  }
  return html`
    <${Tile} label="Lift over control" value=${signed(rival.lift.relative)}>
      <${Name} of=${rival.arm} />, settled. 95% interval ${rival.lift.interval.map(signed).join(" to ")}
    <//>
  `;
}

export function Headline({ snapshot, rows, estimates }) {
  const total = (field) => rows.reduce((sum, row) => sum + row[field], 0);
  const observed = total("successes") + total("failures");
  const leader = observed + total("pending_successes") > 0 ? estimates.reduce((best, arm) => (arm.p_best > best.p_best ? arm : best)) : null;
  return html`
    <div class="tiles">
      <${Verdict} snapshot=${snapshot} />
      <${Tile} label="Leader" value=${leader ? html`<${Name} of=${leader.arm} />` : "None yet"}>
        ${leader ? html`${chance(leader.p_best)} chance of being best<${Meter} value=${leader.p_best} />` : "No outcome has been counted."}
      <//>
      <${Lift} rows=${rows} leader=${leader} control=${snapshot.control} />
      <${Tile} label="Units" value=${total("units") < 1e7 ? count(total("units")) : compact(total("units"))}>
        In ${plural(rows.length, "arm")}: ${compact(observed)} settled, ${compact(total("pending"))} pending, ${compact(total("missing"))} missing
      <//>
    </div>
  `;
}
