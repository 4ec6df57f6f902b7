// Observed rates by group and by period of enrolment.

import { byArm } from "./arms.js";
import { Card, Meter, Name, useFew } from "./controls.js";
import { compact, count, duration, plural, rough, signed } from "./format.js";
import { html } from "./html.js";
import { roundRates } from "./scale.js";
import { ArmLabel, Legend } from "./series.js";
import { liftInterval } from "./standing.js";
import { TimeChart } from "./time-chart.js";
import { extent } from "./vendor/d3.js";

// More points than this are too few units each to show a trend.
const MOST_PERIODS = 16;

/** An arm's counts, added over some of the breakdown's rows. */
function cell(arm, indexes) {
  const total = (counts) => indexes.reduce((sum, index) => sum + counts[index], 0);
  const successes = total(arm.successes);
  const settled = successes + total(arm.failures);
  return { arm: arm.arm, successes, settled, rate: settled ? successes / settled : undefined };
}

const featuredIn = (breakdown, series) => breakdown.arms.filter((arm) => series.featured.includes(arm.arm));
const rates = (cells) => cells.map((each) => each.rate).filter((rate) => rate !== undefined);

export function Groups({ groups, series }) {
  const arms = featuredIn(groups, series);
  const size = (index) => groups.arms.reduce((sum, arm) => sum + arm.assigned[index], 0);
  const all = groups.names.map((name, index) => ({
    name,
    size: size(index),
    cells: arms.map((arm) => ({ ...cell(arm, [index]), lift: arm.lift?.[index] })),
  }));
  const [shown, more] = useFew(
    all.sort((a, b) => b.size - a.size),
    8,
    "groups",
  );
  const [, highest] = extent(rates(shown.flatMap((group) => group.cells)));
  const lifted = arms.some((arm) => arm.lift?.some(Boolean))
    ? " Under it is the lift over the control, with a 95% interval. Among many groups, some stand out by chance."
    : "";
  const partly =
    groups.omitted_arms > 0 ? ` Only the ${groups.arms.length} largest arms are broken down.` : "";
  const omitted =
    groups.omitted_groups > 0 ? ` ${plural(groups.omitted_groups, "smaller group")} not listed.` : "";
  return html`
    <${Card}
      area="groups"
      heading="Groups"
      hint="The share of settled units that succeeded, largest group first.${lifted}${omitted}${partly}"
    >
      <div class="scrolling">
        <table>
          <thead>
            <tr>
              <th scope="col">Group</th>
              ${arms.map(({ arm }) => html`<th scope="col"><${ArmLabel} series=${series} arm=${arm} /></th>`)}
            </tr>
          </thead>
          <tbody>
            ${shown.map(
              (group) => html`
                <tr key=${group.name}>
                  <th scope="row"><${Name} of=${group.name} /><small>${compact(group.size)} ${group.size === 1 ? "unit" : "units"}</small></th>
                  ${group.cells.map(
                    ({ arm, rate, settled, lift }) => html`
                      <td class=${series.look(arm)}>
                        ${rate === undefined ? "–" : html`${rough(rate)} <span class="quiet">of ${compact(settled)}</span><${Meter} value=${rate / (highest || 1)} />`}
                        ${Number.isFinite(lift?.relative) && html`<small>${signed(lift.relative)} (${liftInterval(lift).range})</small>`}
                      </td>
                    `,
                  )}
                </tr>
              `,
            )}
          </tbody>
        </table>
      </div>
      ${more}
    <//>
  `;
}

export function Periods({ periods, series }) {
  const arms = featuredIn(periods, series);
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
      hint="The share that succeeded, in periods of ${duration(lengthMs)}. A trend in all arms is drift."
    >
      <${TimeChart}
        label="Rate by time of enrolment"
        moments=${moments}
        series=${series}
        domain=${domain}
        value=${(each) => each.rate}
        describe=${describe}
      />
      <${Legend} series=${series} />
    <//>
  `;
}
