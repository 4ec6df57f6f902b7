// The four things to read from across a room.

import { Icon, Meter, Name, Sentence } from "./controls.js";
import { chance, compact, count, signed } from "./format.js";
import { html } from "./html.js";
import { VERDICTS, hasLift, liftInterval, running } from "./standing.js";

const MOST_NAMED = 5;

const Tile = ({ tone = "", label, value, children }) => html`
  <section class="card tile ${tone}">
    <h2>${label}</h2>
    <p class="value">${tone && html`<${Icon} name=${tone} />`}${value}</p>
    <div class="hint">${children}</div>
  </section>
`;

function Verdict({ snapshot: { winner, verdict }, leader }) {
  // The verdict looks only at periods whose windows have closed, so it may favour another arm for a while.
  const differs = verdict.state === "undecided" && verdict.leader !== null && verdict.leader !== leader?.arm;
  const { tone, label } =
    winner === null ? VERDICTS[verdict.state] : { tone: "ok", label: html`<${Name} of=${winner} /> wins` };
  const better = verdict.beats_control ?? [];
  const others = better.length > MOST_NAMED ? ` and ${count(better.length - MOST_NAMED)} more` : "";
  return html`
    <${Tile} tone=${tone} label="Verdict" value=${label}>
      <${Sentence} of=${(differs ? "In the settled periods, " : "") + verdict.message} />
      ${better.length > 0 && html`<div><${Sentence} of="Shown to beat the control: ${better.slice(0, MOST_NAMED).join(", ")}${others}." /></div>`}
      ${verdict.units_to_go > 0 && html`<div>About ${compact(verdict.units_to_go)} units to go.</div>`}
    <//>
  `;
}

function Lift({ snapshot, rows, leader, decided }) {
  const ignored = new Set(
    snapshot.arms.filter(({ status }) => status === "retired" || status === "stray").map(({ arm }) => arm),
  );
  const favourite = decided ? snapshot.winner : leader?.arm;
  const [rival] = rows
    .filter((row) => hasLift(row) && !ignored.has(row.arm))
    .sort((a, b) => (b.arm === favourite) - (a.arm === favourite) || b.p_best - a.p_best);
  if (!rival) {
    return html`<${Tile} label="Lift over control" value="–"
      >${snapshot.control === null ? "Name a control in the definitions to see it." : "No arm can be compared with it yet."}<//
    >`;
  }
  const { anytime, range } = liftInterval(rival.lift, decided);
  return html`
    <${Tile} label="Lift over control" value=${signed(rival.lift.relative)}>
      <${Name} of=${rival.arm} />, settled. ${anytime ? "Anytime 95%" : "95%"} interval ${range}
    <//>
  `;
}

export function Headline({ snapshot, rows, estimates, leader, tied, decided, series }) {
  const total = (field) => rows.reduce((sum, row) => sum + row[field], 0);
  const rivals = running(snapshot);
  const outranked = estimates.some((arm) => rivals.has(arm.arm) && arm.p_best > leader?.p_best);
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
            : tied
              ? "Nothing separates the best arms."
              : "No competing arm has an outcome."
        }
      <//>
      <${Lift} snapshot=${snapshot} rows=${rows} leader=${leader} decided=${decided} />
      <${Tile} label="Units" value=${total("units") < 1e7 ? count(total("units")) : compact(total("units"))}>
        ${fates.join(", ")}
      <//>
    </div>
  `;
}
