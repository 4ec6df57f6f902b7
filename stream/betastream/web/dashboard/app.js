// The dashboard's entry point.

import { Name } from "./common/controls.js";
import { applyTheme, TopBar } from "./common/frame.js";
import { html, render, useEffect, useState } from "./common/html.js";
import { Experiment } from "./experiment/experiment.js";
import { token } from "./live/api.js";
import { useHistory, usePolled, useSnapshot } from "./live/feeds.js";
import { lastOffset, List, listQuery } from "./live/list.js";
import { Connection, Freshness, isLocked, Trouble } from "./live/status.js";
import { kept } from "./live/storage.js";
import { Trends } from "./live/trends.js";
import { address, usePlace, useView } from "./live/view.js";
import { FirstSteps, Locked } from "./live/welcome.js";

const LIST_MS = 2000;
const OVERVIEW_MS = 30_000;
const theme = kept("localStorage", "betastream-theme");

function keepTheme(choice) {
  theme.set(choice);
  applyTheme(choice);
}

/** `asOf` is the time of the oldest figures that the page speaks for, if it is known. */
function Page({ overview, feed, asOf, onToken, children }) {
  const state = { feed, asOf, staleAfterS: overview?.stale_after_s };
  const locked = isLocked(feed.error);
  return html`
    <${TopBar} home="#" subtitle=${overview?.name === "betastream" ? "" : overview?.name} onTheme=${keepTheme}>
      <${Connection} ...${state} />
      ${!locked && token.get() !== null && html`<button class="sign-out" onClick=${() => onToken(null)}>Sign out</button>`}
    <//>
    <main>
      ${locked ? html`<${Locked} error=${feed.error} onToken=${onToken} />` : html`<${Trouble} ...${state} />${children}`}
    </main>
  `;
}

function ListPage({ view, go, onToken }) {
  const query = listQuery(view);
  const feed = usePolled("experiments", query, LIST_MS);
  const listing = feed.data;
  const overshot = feed.current && query.offset > 0 && query.offset >= listing.matched;
  useEffect(() => {
    if (overshot) go({ ...view, offset: lastOffset(listing) });
  }, [overshot]);
  const answered = feed.current && !overshot;
  usePlace(view, answered);
  return html`
    <${Page} overview=${listing} feed=${feed} asOf=${listing?.oldest_as_of} onToken=${onToken}>
      ${listing?.total === 0 && html`<${FirstSteps} brokers=${listing.brokers} name=${listing.name} />`}
      ${listing?.total > 0 && html`<${List} listing=${listing} answered=${answered} failed=${feed.error} view=${view} go=${go} />`}
    <//>
  `;
}

function ExperimentPage({ view, go, onToken }) {
  const { experiment, metric, ...list } = view;
  const overview = usePolled("experiments", { limit: 0 }, OVERVIEW_MS).data;
  const feed = useSnapshot(experiment);
  const history = useHistory(experiment);
  const snapshot = feed.data;
  usePlace(view, Boolean(snapshot && (history.data || history.error)));
  return html`
    <${Page} overview=${overview} feed=${feed} asOf=${snapshot?.archived ? null : snapshot?.as_of} onToken=${onToken}>
      ${
        snapshot &&
        html`<${Experiment}
          snapshot=${snapshot}
          choice=${metric}
          onChoose=${(metric) => go({ ...view, metric })}
          freshness=${html`<${Freshness} of=${snapshot} staleAfterS=${overview?.stale_after_s} />`}
          trends=${(series) => html`<${Trends} snapshot=${snapshot} history=${history} series=${series} />`}
          back=${html`<a href=${address(list)}>Experiments</a>`}
        />`
      }
      ${
        snapshot === null &&
        html`<section class="card empty">
          <h1>Nothing yet for <${Name} of=${experiment} /></h1>
          <p>
            It will appear here with its first assignment. Names are compared exactly:${" "}
            <a href="#">see all experiments</a>.
          </p>
        </section>`
      }
    <//>
  `;
}

function App() {
  const [view, go] = useView();
  // A change of token starts the page afresh, so that nothing which the last one opened stays on it.
  const [visit, setVisit] = useState(0);
  const restart = () => setVisit((last) => last + 1);
  const onToken = (text) => {
    token.set(text);
    restart();
  };
  useEffect(() => token.watch(restart), []);
  useEffect(() => {
    document.title = view.experiment ? `${view.experiment} · betastream` : "betastream";
  }, [view.experiment]);
  const Shown = view.experiment ? ExperimentPage : ListPage;
  return html`<${Shown} key="${visit} ${view.experiment}" view=${view} go=${go} onToken=${onToken} />`;
}

applyTheme(theme.get());
render(html`<${App} />`, document.body);
