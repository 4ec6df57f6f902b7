// One experiment's page, from one snapshot. The dashboard and a report both use it.

import { useSeries } from "../charts/series.js";
import { Name, Notice, Sentence } from "../common/controls.js";
import { duration, plural, setting, title } from "../common/format.js";
import { html } from "../common/html.js";
import { usePrinting } from "../common/printing.js";
import { Arms } from "./arms.js";
import { Groups, Periods } from "./breakdowns.js";
import { Checks } from "./checks.js";
import { Guardrails } from "./guardrails.js";
import { Headline } from "./headline.js";
import { Posteriors } from "./posteriors.js";
import { Scope } from "./scope.js";
import { leaderOf } from "./standing.js";

const NOTABLE_AGE_MS = 5000;

const role = ({ primary, metrics }, name) =>
  (name === primary ? " (primary)" : "") + (metrics[name].guardrail ? " (guardrail)" : "");

function MetricChoice({ snapshot, metric, onChoose }) {
  const names = Object.keys(snapshot.metrics);
  const printing = usePrinting();
  if (names.length === 1) return html`<${Name} of=${metric} />`;
  if (printing) return html`<${Name} of=${metric} />${role(snapshot, metric)}`;
  return html`
    <select aria-label="Metric" value=${metric} onChange=${(event) => onChoose(event.target.value)}>
      ${names.map((name) => html`<option value=${name}>${name}${role(snapshot, name)}</option>`)}
    </select>
  `;
}

const Fact = ({ label, children }) =>
  html`<div>
    <dt>${label}</dt>
    <dd>${children}</dd>
  </div>`;

const MetricFacts = ({ snapshot, metric, onChoose }) => {
  const { window_ms, missing, better, guardrail } = snapshot.metrics[metric];
  return html`
    <${Fact} label="Metric"><${MetricChoice} snapshot=${snapshot} metric=${metric} onChoose=${onChoose} /><//>
    <${Fact} label="Better">${better}${guardrail && ", a guardrail"}<//>
    <${Fact} label="Window">${setting(window_ms)}<//>
    <${Fact} label="Silence">${missing === "failure" ? "is failure" : "is excluded"}<//>
  `;
};

/** What the cards need to know of one metric. */
function read(snapshot, metric) {
  const { arms: rows, message } = snapshot.metrics[metric];
  const isPrimary = metric === snapshot.primary;
  const live = isPrimary ? snapshot.live : null;
  const decided = isPrimary && snapshot.winner !== null;
  const notice = message && html`<${Notice}><b><${Name} of=${metric} />.</b> <${Sentence} of=${message} /><//>`;
  return { snapshot, metric, rows, live, decided, notice, ...leaderOf(snapshot, rows, live) };
}

const Estimates = (reading) => html`
  <${Posteriors}
    key=${reading.metric}
    settled=${reading.rows}
    live=${reading.live}
    leader=${reading.leader}
    series=${reading.series}
  />
  <${Arms} ...${reading} />
`;

/** On paper, where there is no menu to choose it from. */
function OtherMetric({ snapshot, metric, series }) {
  const reading = read(snapshot, metric);
  return html`
    <section class="cards metric">
      <dl class="facts wide"><${MetricFacts} snapshot=${snapshot} metric=${metric} /></dl>
      ${reading.notice}
      <${Estimates} ...${reading} series=${series} />
    </section>
  `;
}

function Notes({ snapshot, metric, notice }) {
  const leftOut = [
    ...snapshot.trimmed,
    ...(snapshot.omitted_metrics ?? []).map((name) => `the metric ${name}`),
    ...(snapshot.omitted_arms ? [plural(snapshot.omitted_arms, "arm")] : []),
  ];
  const warnings = Object.entries(snapshot.checks).filter(([, check]) => check.state === "warning");
  const isSecondary = snapshot.primary !== null && metric !== snapshot.primary;
  return html`
    ${snapshot.incomplete && html`<${Notice}><b>Incomplete.</b> The counts may lack events: some input was lost, or a limit was reached.<//>`}
    ${warnings.map(([name, check]) => html`<${Notice}><b>${title(name)}.</b> <${Sentence} of=${check.message} /><//>`)}
    ${notice}
    ${snapshot.detail_age_ms > NOTABLE_AGE_MS && html`<p class="aside">The comparisons, checks and verdict trail the counts by ${duration(snapshot.detail_age_ms)}.</p>`}
    ${isSecondary && html`<p class="aside">The verdict, weights, history, checks, periods and groups are still those of the primary metric, <${Name} of=${snapshot.primary} />.</p>`}
    ${leftOut.length > 0 && html`<p class="aside">Left out of this large snapshot: ${leftOut.join(", ")}.</p>`}
  `;
}

/** `choice` is the metric that the reader chose, if any. `trends(series)` draws the history, where there is one. */
export function Experiment({ snapshot, choice, onChoose, freshness, trends, back }) {
  const metrics = Object.keys(snapshot.metrics);
  const metric = [choice, snapshot.primary, ...metrics].find((name) => metrics.includes(name));
  const reading = read(snapshot, metric);
  const series = useSeries(reading.live?.arms ?? reading.rows, snapshot.control);
  const others = usePrinting() ? metrics.filter((name) => name !== metric) : [];
  const { periods, groups, primary } = snapshot;
  const about = metrics.length > 1 && primary !== null && html`On <${Name} of=${primary} />.${" "}`;
  return html`
    <article class=${series.featured.length > 3 ? "crowded" : ""}>
      <div class="heading">
        <h1>${back && html`<span class="back">${back}</span>`}<${Name} of=${snapshot.experiment} /></h1>
        <dl class="facts">
          <${MetricFacts} snapshot=${snapshot} metric=${metric} onChoose=${onChoose} />
          <${Fact} label="Policy">${title(snapshot.allocation.policy)}<//>
          <${Fact} label="Counted to">${freshness}<//>
        </dl>
      </div>
      <${Scope} snapshot=${snapshot} />
      <${Notes} ...${reading} />
      ${
        reading.rows.length === 0
          ? html`<section class="card empty">
              <h1>No arms yet</h1>
              <p>They appear with the first assignment, or when the definitions declare them.</p>
            </section>`
          : html`
              <${Headline} ...${reading} series=${series} />
              <div class="cards">
                <${Estimates} ...${reading} series=${series} />
                <${Guardrails} snapshot=${snapshot} series=${series} />
                ${trends?.(series)}
                <${Checks} checks=${snapshot.checks} />
                <div class="columns">
                  ${periods && html`<${Periods} periods=${periods} about=${about} series=${series} />`}
                  ${groups && html`<${Groups} groups=${groups} periods=${periods} about=${about} series=${series} />`}
                </div>
              </div>
              ${others.map((name) => html`<${OtherMetric} snapshot=${snapshot} metric=${name} series=${series} />`)}
            `
      }
    </article>
  `;
}
