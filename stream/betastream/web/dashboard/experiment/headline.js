// The four things to read from across a room.

import { Icon, Meter, Name, Sentence } from "../common/controls.js";
import { chance, compact, count, signed, units } from "../common/format.js";
import { html } from "../common/html.js";
import { VERDICTS, hasLift, isRace, liftInterval, running, takingPart } from "./standing.js";

const MOST_NAMED = 5;

const Tile = ({ tone = "", label, value, children }) => html`
  <section class="card tile ${tone}">
    <h2>${label}</h2>
    <p class="value">${tone && html`<${Icon} name=${tone} />`}<span>${value}</span></p>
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
      ${verdict.units_to_go > 0 && html`<div>About ${units(verdict.units_to_go)} to go, if the weights and effects stay as they are.</div>`}
    <//>
  `;
}

function Lift({ snapshot, rows, leader, decided }) {
  const judged = takingPart(snapshot);
  const favourite = decided ? snapshot.winner : leader?.arm;
  const [rival] = rows
    .filter((row) => hasLift(row) && judged.has(row.arm))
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

function Leader({ snapshot, rows, live, leader, tied, series }) {
  if (!leader) {
    const why = tied ? "Nothing separates the best arms." : "No competing arm has an outcome.";
    return html`<${Tile} label="Leader" value="None yet">${why}<//>`;
  }
  const rivals = running(snapshot);
  const outranked = (live?.arms ?? rows).some((arm) => rivals.has(arm.arm) && arm.p_best > leader.p_best);
  const notes = [live && ", by the live estimate", outranked && ", beside an arm that has only its prior"];
  return html`
    <${Tile} label="Leader" value=${html`<${Name} of=${leader.arm} />`}>
      ${
        isRace(snapshot)
          ? html`${chance(leader.p_best)} chance of being best${notes}
              <div class=${series.look(leader.arm)}><${Meter} value=${leader.p_best} /></div>`
          : "It has no other arm to compete with."
      }
    <//>
  `;
}

function Units({ rows }) {
  const total = (field) => rows.reduce((sum, row) => sum + row[field], 0);
  const converted = total("pending_successes") ? ` (${compact(total("pending_successes"))} converted so far)` : "";
  const fates = [
    `${compact(total("successes") + total("failures"))} settled`,
    `${compact(total("pending"))} pending${converted}`,
    `${compact(total("missing"))} missing`,
  ];
  const all = total("units");
  return html`<${Tile} label="Units" value=${all < 1e7 ? count(all) : compact(all)}>${fates.join(", ")}<//>`;
}

export const Headline = (reading) => html`
  <div class="tiles">${[Verdict, Leader, Lift, Units].map((Part) => html`<${Part} ...${reading} />`)}</div>
`;
