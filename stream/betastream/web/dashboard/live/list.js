// The list of experiments. The server searches, sorts and pages it, so its length costs the browser nothing.

import { Badge, Meter, Name, Segments, Sentence } from "../common/controls.js";
import { chance, compact, count, plural, rough, title, units } from "../common/format.js";
import { html, useRef } from "../common/html.js";
import { VERDICTS } from "../experiment/standing.js";
import { now } from "./api.js";
import { Freshness } from "./status.js";
import { address, forgetPlace } from "./view.js";

const PAGE = 50;
const PACE_MS = 20_000;
const FILTERS = [
  ["all", "All"],
  ["winners", "Winners"],
  ["warnings", "Warnings"],
];
const ORDERS = [
  ["traffic", "Busiest"],
  ["name", "A–Z"],
];

const among = (choices, value) => (choices.find(([choice]) => choice === value) ?? choices[0])[0];

export const listQuery = (view) => ({
  q: view.q?.trim() ?? "",
  only: among(FILTERS, view.only),
  sort: among(ORDERS, view.sort),
  offset: /^\d{1,9}$/.test(view.offset) ? Number(view.offset) : 0,
  limit: PAGE,
});

export const lastOffset = ({ matched }) => Math.max(0, Math.ceil(matched / PAGE) - 1) * PAGE;

/** Units a second, from the counts that this page has seen. */
function usePace(row) {
  const seen = useRef([]);
  const time = now();
  seen.current = [
    ...seen.current.filter((each) => time - each.time < PACE_MS),
    { time, assigned: row.assigned },
  ];
  const [first] = seen.current;
  return time - first.time > 1500 ? ((row.assigned - first.assigned) * 1000) / (time - first.time) : 0;
}

function Verdict({ row }) {
  if (row.winner !== null) return html`<${Badge} tone="ok"><span><${Name} of=${row.winner} /> wins</span><//>`;
  const { tone, label } = VERDICTS[row.verdict];
  const toGo = row.units_to_go > 0 && html`<small>about ${units(row.units_to_go)} to go</small>`;
  if (row.verdict === "undecided") return html`<span class="quiet">${label}</span>${toGo}`;
  const reason = row.verdict === "withheld" && html`<small><${Sentence} of=${row.message} /></small>`;
  return html`<${Badge} tone=${tone}>${label}<//>${reason}`;
}

function Steering({ row: { serve = null, traffic = 1, ignored } }) {
  return html`
    ${serve !== null && html`<small>serving <${Name} of=${serve} /></small>`}
    ${serve === null && traffic < 1 && html`<small>${rough(traffic)} take part</small>`}
    ${ignored > 0 && html`<small>${plural(ignored, "time range")} ignored</small>`}
  `;
}

function Row({ row, view, staleAfterS }) {
  const pace = usePace(row);
  const { leader } = row;
  const warnings = row.incomplete ? ["incomplete", ...row.warnings] : row.warnings;
  const its = { ...view, experiment: row.experiment };
  // The whole row is the link, except to a reader who is selecting its text.
  const open = ({ target }) => {
    forgetPlace(its);
    if (!target.closest("a") && getSelection().isCollapsed) location.hash = address(its);
  };
  return html`
    <tr onClick=${open}>
      <th scope="row">
        <a href=${address(its)}><${Name} of=${row.experiment} /></a>
        <small>${plural(row.arms, "arm")}</small>
      </th>
      <td data-label="Leader">
        ${leader ? html`<${Name} of=${leader.arm} /><small>${leader.estimate} rate ${rough(leader.mean)}</small>` : html`<span class="quiet">None yet</span>`}
      </td>
      <td data-label="P(best)">
        ${leader?.rivals > 0 ? html`${chance(leader.p_best)}${leader.estimate === "live" && html` <span class="quiet">live</span>`}<${Meter} value=${leader.p_best} />` : "–"}
      </td>
      <td data-label="Traffic">
        ${units(row.assigned)}<small>${pace > 0 && `+${compact(pace)} a second`}</small>
        <${Steering} row=${row} />
      </td>
      <td data-label="Verdict"><${Verdict} row=${row} /></td>
      <td data-label="Warnings" class="badges">
        ${warnings.length ? warnings.map((name) => html`<${Badge} tone="warning">${title(name)}<//>`) : html`<span class="quiet">None</span>`}
      </td>
      <td data-label="Counted to"><${Freshness} of=${row} staleAfterS=${staleAfterS} /></td>
    </tr>
  `;
}

function Rows({ listing, view, go }) {
  const { offset } = listQuery(view);
  const end = Math.min(offset + PAGE, listing.matched);
  const turn = (offset) => go({ ...view, offset }, { step: true });
  return html`
    <table class="stacking experiments">
      <thead>
        <tr>
          ${["Experiment", "Leader", "P(best)", "Traffic", "Verdict", "Warnings", "Counted to"].map((text) => html`<th scope="col">${text}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${listing.experiments.map((row) => html`<${Row} key=${row.experiment} row=${row} view=${view} staleAfterS=${listing.stale_after_s} />`)}
      </tbody>
    </table>
    ${listing.matched === 0 && html`<p class="nothing">No experiment matches.</p>`}
    ${
      (offset > 0 || end < listing.matched) &&
      html`<nav class="pages">
        <span class="quiet">${count(offset + 1)}–${count(end)} of ${count(listing.matched)}</span>
        <button disabled=${offset === 0} onClick=${() => turn(Math.max(0, offset - PAGE))}>Previous</button>
        <button disabled=${end >= listing.matched} onClick=${() => turn(end)}>Next</button>
      </nav>`
    }
  `;
}

/** Until the server has `answered` this view, the listing's rows are those of another. */
export function List({ listing, answered, failed, view, go }) {
  const { only, sort } = listQuery(view);
  const change = (changes) => go({ ...view, offset: 0, ...changes });
  const wait = failed ? "This view cannot be shown until the server answers." : "Loading…";
  return html`
    <div class="heading">
      <h1>Experiments <span class="quiet">${count(listing.total)}</span></h1>
      <div class="row">
        <input
          type="search"
          placeholder="Search by name"
          aria-label="Search by name"
          maxlength="256"
          value=${view.q ?? ""}
          onInput=${(event) => change({ q: event.target.value })}
        />
        <${Segments} label="Show" choices=${FILTERS} value=${only} onChoose=${(only) => change({ only })} />
        <${Segments} label="Order" choices=${ORDERS} value=${sort} onChoose=${(sort) => change({ sort })} />
      </div>
    </div>
    <section class="card">
      ${answered ? html`<${Rows} listing=${listing} view=${view} go=${go} />` : html`<p class="nothing">${wait}</p>`}
    </section>
  `;
}
