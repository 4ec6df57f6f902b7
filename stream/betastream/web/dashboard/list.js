// The list of experiments. The server searches, sorts and pages it, so its length costs the browser nothing.

import { now } from "./api.js";
import { Badge, Meter, Name, Segments } from "./controls.js";
import { chance, compact, count, plural, rough, title } from "./format.js";
import { html, useRef } from "./html.js";
import { VERDICTS } from "./standing.js";
import { Freshness } from "./status.js";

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
  q: view.q ?? "",
  only: among(FILTERS, view.only),
  sort: among(ORDERS, view.sort),
  offset: /^\d{1,9}$/.test(view.offset) ? Number(view.offset) : 0,
  limit: PAGE,
});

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
  if (row.winner !== null) return html`<${Badge} tone="ok"><${Name} of=${row.winner} /> wins<//>`;
  const { tone, label } = VERDICTS[row.verdict];
  if (row.verdict === "undecided") return html`<span class="quiet">${label}</span>`;
  return html`<${Badge} tone=${tone}>${label}<//>`;
}

function Row({ row, staleAfterS }) {
  const pace = usePace(row);
  const { leader } = row;
  const warnings = row.incomplete ? ["incomplete", ...row.warnings] : row.warnings;
  return html`
    <tr>
      <th scope="row">
        <a href="#${new URLSearchParams({ experiment: row.experiment })}"><${Name} of=${row.experiment} /></a>
        <small>${plural(row.arms, "arm")}</small>
      </th>
      <td data-label="Leader">
        ${leader ? html`<${Name} of=${leader.arm} /><small>rate ${rough(leader.mean)}</small>` : html`<span class="quiet">None yet</span>`}
      </td>
      <td data-label="P(best)">
        ${leader ? html`${chance(leader.p_best)}<${Meter} value=${leader.p_best} />` : "–"}
      </td>
      <td data-label="Traffic">
        ${compact(row.assigned)} units<small>${pace > 0 && `+${compact(pace)} a second`}</small>
      </td>
      <td data-label="Verdict"><${Verdict} row=${row} /></td>
      <td data-label="Warnings" class="badges">
        ${warnings.length ? warnings.map((name) => html`<${Badge} tone="warning">${title(name)}<//>`) : html`<span class="quiet">None</span>`}
      </td>
      <td data-label="Counted to"><${Freshness} of=${row} staleAfterS=${staleAfterS} /></td>
    </tr>
  `;
}

export function List({ listing, view, onView }) {
  const { q, only, sort, offset } = listQuery(view);
  const change = (changes) => onView({ ...view, offset: 0, ...changes });
  const end = Math.min(offset + PAGE, listing.matched);
  return html`
    <div class="heading">
      <h1>Experiments <span class="quiet">${count(listing.total)}</span></h1>
      <div class="row">
        <input
          type="search"
          placeholder="Search by name"
          aria-label="Search by name"
          maxlength="256"
          value=${q}
          onInput=${(event) => change({ q: event.target.value })}
        />
        <${Segments} label="Show" choices=${FILTERS} value=${only} onChoose=${(only) => change({ only })} />
        <${Segments} label="Order" choices=${ORDERS} value=${sort} onChoose=${(sort) => change({ sort })} />
      </div>
    </div>
    <section class="card">
      <table class="stacking experiments">
        <thead>
          <tr>
            ${["Experiment", "Leader", "P(best)", "Traffic", "Verdict", "Warnings", "Counted to"].map((text) => html`<th scope="col">${text}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${listing.experiments.map((row) => html`<${Row} key=${row.experiment} row=${row} staleAfterS=${listing.stale_after_s} />`)}
        </tbody>
      </table>
      ${listing.matched === 0 && html`<p class="nothing">No experiment matches.</p>`}
      ${
        (offset > 0 || end < listing.matched) &&
        html`<nav class="pages">
          <span class="quiet">${count(offset + 1)}–${count(end)} of ${count(listing.matched)}</span>
          <button disabled=${offset === 0} onClick=${() => change({ offset: Math.max(0, offset - PAGE) })}>
            Previous
          </button>
          <button disabled=${end >= listing.matched} onClick=${() => change({ offset: end })}>Next</button>
        </nav>`
      }
    </section>
  `;
}
