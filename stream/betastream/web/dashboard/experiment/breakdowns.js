// Observed rates by group and by period of enrolment.

import { roundRates } from "../charts/scale.js";
import { ArmLabel, Legend } from "../charts/series.js";
import { TimeChart } from "../charts/time-chart.js";
import { Card, Meter, Name, useFew } from "../common/controls.js";
import { compact, count, duration, plural, rough, signed, units } from "../common/format.js";
import { html } from "../common/html.js";
import { usePrinting } from "../common/printing.js";
import { extent } from "../vendor/d3.js";
import { byArm } from "./arms.js";
import { liftInterval } from "./standing.js";

// More points than this are too few units each to show a trend.
const MOST_PERIODS = 16;
// Further arms go in a table below, where no one has to find a scroll bar.
const ARMS_ACROSS = { screen: 6, paper: 4 };

const sum = (counts) => counts.reduce((total, each) => total + each, 0);

function tally(arm, successes, failures) {
  const settled = successes + failures;
  return { arm, successes, settled, rate: settled ? successes / settled : undefined };
}

/** An arm's counts, added over some of the breakdown's rows. */
function cell(arm, indexes) {
  const total = (counts) => sum(indexes.map((index) => counts[index]));
  return tally(arm.arm, total(arm.successes), total(arm.failures));
}

const rates = (cells) => cells.map((each) => each.rate).filter((rate) => rate !== undefined);

/**
 * The units that are in none of the listed groups. The periods hold all units, and were counted at the same
 * moment as the groups, which the snapshot's totals were not.
 */
function remainder(groups, periods) {
  const everyone = byArm(periods?.arms ?? []);
  const rest = (arm, field) => sum(everyone.get(arm.arm)?.[field] ?? arm[field]) - sum(arm[field]);
  return {
    label: groups.omitted_groups > 0 ? `${plural(groups.omitted_groups, "smaller group")}, or none` : "No group",
    size: sum(groups.arms.map((arm) => rest(arm, "assigned"))),
    cells: groups.arms.map((arm) => tally(arm.arm, rest(arm, "successes"), rest(arm, "failures"))),
  };
}

const GroupCell = ({ arm, rate, settled, lift, highest, series }) => html`
  <td class=${series.look(arm)}>
    ${rate === undefined ? "–" : html`${rough(rate)} <span class="quiet">of ${compact(settled)}</span><${Meter} value=${rate / (highest || 1)} />`}
    ${Number.isFinite(lift?.relative) && html`<small>${signed(lift.relative)} (${liftInterval(lift).range})</small>`}
  </td>
`;

/** `about` names the metric, where the page could be showing another. */
export function Groups({ groups, periods, about, series }) {
  const { arms } = groups;
  const named = groups.names.map((name, index) => ({
    label: html`<${Name} of=${name} />`,
    size: sum(arms.map((arm) => arm.assigned[index])),
    cells: arms.map((arm) => ({ ...cell(arm, [index]), lift: arm.lift?.[index] })),
  }));
  const [largest, more] = useFew(
    named.sort((a, b) => b.size - a.size),
    8,
    "groups",
  );
  const rest = remainder(groups, periods);
  const shown = rest.size > 0 ? [...largest, rest] : largest;
  const [, highest] = extent(rates(shown.flatMap((group) => group.cells)));
  const across = usePrinting() ? ARMS_ACROSS.paper : ARMS_ACROSS.screen;
  const table = (from) => html`
    <table>
      <thead>
        <tr>
          <th scope="col">Group</th>
          ${arms.slice(from, from + across).map(({ arm }) => html`<th scope="col"><${ArmLabel} series=${series} arm=${arm} /></th>`)}
        </tr>
      </thead>
      <tbody>
        ${shown.map(
          ({ label, size, cells }) => html`
            <tr>
              <th scope="row">${label}<small>${units(size)}</small></th>
              ${cells.slice(from, from + across).map((each) => html`<${GroupCell} ...${each} highest=${highest} series=${series} />`)}
            </tr>
          `,
        )}
      </tbody>
    </table>
  `;
  const hint = [
    about,
    "The share of settled units that succeeded, largest group first.",
    arms.some((arm) => arm.lift?.some(Boolean)) &&
      " Under it is the lift over the control, with a 95% interval. Among many groups, some stand out by chance.",
    groups.omitted_arms > 0 && ` Only the ${arms.length} largest arms are broken down.`,
  ];
  return html`
    <${Card} area="groups" heading="Groups" hint=${hint}>
      <div class="scrolling">${arms.map((_, index) => index % across === 0 && table(index))}</div>
      ${more}
    <//>
  `;
}

export function Periods({ periods, about, series }) {
  const arms = periods.arms.filter((arm) => series.featured.includes(arm.arm));
  // Periods with no units are not listed, so their number does not tell how long a time they cover.
  const spanMs = Date.parse(periods.starts.at(-1)) - Date.parse(periods.starts[0]) + periods.length_ms;
  const joined = periods.starts.length > MOST_PERIODS ? Math.ceil(spanMs / periods.length_ms / MOST_PERIODS) : 1;
  const lengthMs = periods.length_ms * joined;
  const merged = Map.groupBy(periods.starts.keys(), (index) =>
    Math.floor(Date.parse(periods.starts[index]) / lengthMs),
  );
  const moments = [...merged]
    .map(([period, indexes]) => ({
      time: period * lengthMs,
      arms: byArm(arms.map((arm) => cell(arm, indexes))),
    }))
    .filter((at) => rates([...at.arms.values()]).length > 0);
  if (moments.length < 2) return null;
  const domain = roundRates(extent(rates(moments.flatMap((at) => [...at.arms.values()]))));
  const describe = ({ rate, successes, settled }) =>
    `${rough(rate)} (${count(successes)} of ${count(settled)})`;
  return html`
    <${Card}
      area="periods"
      heading="By time of enrolment"
      hint=${[about, `The share that succeeded, in periods of ${duration(lengthMs)}. A trend in all arms is drift.`]}
    >
      <${TimeChart}
        label="Rate by time of enrolment"
        moments=${moments}
        series=${series}
        domain=${domain}
        value=${(each) => each.rate}
        describe=${describe}
      />
      <${Legend} series=${series} rest="not drawn" />
    <//>
  `;
}
