// One experiment's page, from one snapshot. The dashboard and a report both use it.

import { Arms } from "./arms.js";
import { Groups, Periods } from "./breakdowns.js";
import { Checks } from "./checks.js";
import { Name, Notice, Sentence } from "./controls.js";
import { duration, plural, title } from "./format.js";
import { Headline } from "./headline.js";
import { html, useState } from "./html.js";
import { Posteriors } from "./posteriors.js";
import { useSeries } from "./series.js";
import { leaderOf } from "./standing.js";

const NOTABLE_AGE_MS = 5000;

function MetricChoice({ snapshot, metric, onChoose }) {
  const names = Object.keys(snapshot.metrics);
  if (names.length === 1) return html`<${Name} of=${metric} />`;
  return html`
    <select aria-label="Metric" value=${metric} onChange=${(event) => onChoose(event.target.value)}>
      ${names.map((name) => html`<option value=${name}>${name}${name === snapshot.primary ? " (primary)" : ""}</option>`)}
    </select>
  `;
}

const Fact = ({ label, children }) =>
  html`<div>
    <dt>${label}</dt>
    <dd>${children}</dd>
  </div>`;

/** `trends(series)` draws the history, where there is one. */
export function Experiment({ snapshot, freshness, trends, back }) {
  const [choice, setChoice] = useState(null);
  const metric = [choice, snapshot.primary, ...Object.keys(snapshot.metrics)].find(
    (name) => name !== null && Object.hasOwn(snapshot.metrics, name),
  );
  const { arms: rows, window_ms, missing, better, guardrail, message } = snapshot.metrics[metric];
  const isPrimary = metric === snapshot.primary;
  const live = isPrimary ? snapshot.live : null;
  const estimates = live?.arms ?? rows;
  const { leader, tied } = leaderOf(snapshot, rows, live);
  const decided = isPrimary && snapshot.winner !== null;
  const series = useSeries(estimates, snapshot.control);
  const leftOut = [
    ...snapshot.trimmed,
    ...(snapshot.omitted_metrics ?? []).map((name) => `the metric ${name}`),
    ...(snapshot.omitted_arms ? [plural(snapshot.omitted_arms, "arm")] : []),
  ];
  const warnings = Object.entries(snapshot.checks).filter(([, check]) => check.state === "warning");
  return html`
    <article class=${series.featured.length > 3 ? "crowded" : ""}>
      <div class="heading">
        <h1>${back && html`<span class="back">${back}</span>`}<${Name} of=${snapshot.experiment} /></h1>
        <dl class="facts">
          <${Fact} label="Metric"
            ><${MetricChoice} snapshot=${snapshot} metric=${metric} onChoose=${setChoice}
          /><//>
          <${Fact} label="Better">${better}${guardrail && ", a guardrail"}<//>
          <${Fact} label="Window">${duration(window_ms)}<//>
          <${Fact} label="Silence">${missing === "failure" ? "is failure" : "is excluded"}<//>
          <${Fact} label="Policy">${title(snapshot.allocation.policy)}<//>
          <${Fact} label="Counted to">${freshness}<//>
        </dl>
      </div>
      ${snapshot.incomplete && html`<${Notice}><b>Incomplete.</b> The counts may lack events: some input was lost, or a limit was reached.<//>`}
      ${warnings.map(([name, check]) => html`<${Notice}><b>${title(name)}.</b> <${Sentence} of=${check.message} /><//>`)}
      ${message && html`<${Notice}><b><${Name} of=${metric} />.</b> <${Sentence} of=${message} /><//>`}
      ${snapshot.detail_age_ms > NOTABLE_AGE_MS && html`<p class="aside">The comparisons, checks and verdict trail the counts by ${duration(snapshot.detail_age_ms)}.</p>`}
      ${!isPrimary && snapshot.primary !== null && html`<p class="aside">The verdict, weights, history and checks are still those of the primary metric, <${Name} of=${snapshot.primary} />.</p>`}
      ${leftOut.length > 0 && html`<p class="aside">Left out of this large snapshot: ${leftOut.join(", ")}.</p>`}
      ${
        rows.length === 0
          ? html`<section class="card empty">
              <h1>No arms yet</h1>
              <p>They appear with the first assignment, or when the definitions declare them.</p>
            </section>`
          : html`
              <${Headline}
                snapshot=${snapshot}
                rows=${rows}
                estimates=${estimates}
                leader=${leader}
                tied=${tied}
                decided=${decided}
                series=${series}
              />
              <div class="cards">
                <${Posteriors} key=${metric} settled=${rows} live=${live} leader=${leader} series=${series} />
                <${Arms} snapshot=${snapshot} rows=${rows} live=${live} decided=${decided} series=${series} />
                ${trends?.(series)}
                <${Checks} checks=${snapshot.checks} />
                <div class="columns">
                  ${isPrimary && snapshot.periods && html`<${Periods} periods=${snapshot.periods} series=${series} />`}
                  ${isPrimary && snapshot.groups && html`<${Groups} groups=${snapshot.groups} series=${series} />`}
                </div>
              </div>
            `
      }
    </article>
  `;
}
