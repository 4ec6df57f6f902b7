// The experiment's history, and the weights that were in force at any moment of it.

import { roundRates } from "../charts/scale.js";
import { Legend } from "../charts/series.js";
import { TimeChart } from "../charts/time-chart.js";
import { Card, Name, Segments, useFew } from "../common/controls.js";
import { bounds, chance, estimate, moment, share } from "../common/format.js";
import { html, useEffect, useMemo, useState } from "../common/html.js";
import { byArm } from "../experiment/arms.js";
import { isRace } from "../experiment/standing.js";
import { extent } from "../vendor/d3.js";
import { get, now } from "./api.js";

const HOUR = 3_600_000;
const SPANS = [
  [HOUR, "Hour"],
  [24 * HOUR, "Day"],
  [168 * HOUR, "Week"],
  [Infinity, "All"],
];

function WeightsAt({ experiment }) {
  const [time, setTime] = useState("");
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    setAnswer({});
    if (Number.isNaN(Date.parse(time))) return;
    if (Date.parse(time) > now()) return setAnswer({ problem: "That time has not come yet." });
    const stop = new AbortController();
    get("weights", { experiment, at: new Date(time).toISOString() }, stop.signal).then(
      (point) => setAnswer({ point }),
      (error) =>
        stop.signal.aborted ||
        setAnswer({ problem: error.status === 404 ? "None had been published by then." : error.message }),
    );
    return () => stop.abort();
  }, [experiment, time]);
  const [arms, more] = useFew(answer.point?.arms.toSorted((a, b) => b.weight - a.weight) ?? [], 8, "arms");
  return html`
    <div class="lookup">
      <label
        >Weights in force at
        <input type="datetime-local" value=${time} onInput=${(event) => setTime(event.target.value)}
      /></label>
      <output>
        ${arms.map((arm) => html`<span class="badge"><${Name} of=${arm.arm} /><b>${share(arm.weight)}</b></span>`)}
        <span class="quiet"
          >${answer.problem ?? (answer.point && `published ${moment(answer.point.time)}`)}</span
        >
        ${more}
      </output>
    </div>
  `;
}

/** The snapshot on the page, which is fresher than the history's last point. */
function present(snapshot, after) {
  const estimates = byArm(snapshot.live?.arms ?? snapshot.metrics[snapshot.primary]?.arms ?? []);
  return {
    time: Math.max(after, now()),
    arms: byArm(snapshot.arms.map((arm) => ({ ...estimates.get(arm.arm), ...arm }))),
  };
}

/** An interval that spans nearly everything is still the prior, and would only paint over the others. */
const saysSomething = (arm) => arm?.interval && arm.interval[1] - arm.interval[0] < 0.9;

/** The first intervals are very wide, and on their scale the later ones would be a hairline. */
function laterRange(moments, arms) {
  const figures = moments
    .slice(Math.floor(moments.length / 5))
    .flatMap((at) => arms.map((arm) => at.arms.get(arm)));
  const known = figures.filter(saysSomething);
  return known.length ? roundRates(extent(known.flatMap((arm) => arm.interval))) : [0, 1];
}

export function Trends({ snapshot, history, series }) {
  const [span, setSpan] = useState(Infinity);
  const past = useMemo(
    () => (history.data ?? []).map((point) => ({ time: Date.parse(point.time), arms: byArm(point.arms) })),
    [history.data],
  );
  const start = now() - span;
  const before = past.findLast((at) => at.time < start);
  const moments = [
    ...(before ? [{ ...before, time: start }] : []),
    ...past.filter((at) => at.time >= start),
    present(snapshot, past.at(-1)?.time ?? 0),
  ];
  const upTo = (field) => {
    const [, highest] = extent(
      moments.flatMap((at) => series.featured.map((arm) => at.arms.get(arm)?.[field] ?? 0)),
    );
    return [0, [0.02, 0.1, 0.2, 0.4].find((top) => highest <= top) ?? 1];
  };
  const chart = (label, options) =>
    html`<figure>
      <figcaption>${label}</figcaption>
      <${TimeChart} label="${label} over time" moments=${moments} series=${series} stepped ...${options} />
    </figure>`;
  const tools = html`<${Segments} label="Span" choices=${SPANS} value=${span} onChoose=${setSpan} />`;
  return html`
    <${Card} area="wide trends" heading="Over time" tools=${tools}>
      ${
        past.length === 0
          ? html`<p class="nothing">
              ${history.error?.status === 503 || !history.data ? "Reading the history…" : "The history begins with the first change in the counts."}
            </p>`
          : html`
              <div class="figures">
                ${chart("Rate and 95% interval", {
                  domain: laterRange(moments, series.featured),
                  value: (arm) => (saysSomething(arm) ? arm.mean : undefined),
                  band: (arm) => arm.interval,
                  describe: (arm) => `${estimate(arm)} (${bounds(arm)})`,
                })}
                ${isRace(snapshot) && chart(snapshot.live ? "Live P(best)" : "P(best)", { domain: upTo("p_best"), value: (arm) => arm.p_best, describe: (arm) => chance(arm.p_best) })}
                ${chart("Weight", { domain: upTo("weight"), value: (arm) => arm.weight, describe: (arm) => share(arm.weight) })}
              </div>
              <footer>
                <${Legend} series=${series} rest="not drawn" /><${WeightsAt} experiment=${snapshot.experiment} />
              </footer>
            `
      }
    <//>
  `;
}
