// The dashboard's entry point. The address's fragment holds the view, so that any view can be bookmarked.

import { Name } from "./controls.js";
import { Experiment } from "./experiment.js";
import { useHistory, usePolled, useSnapshot } from "./feeds.js";
import { applyTheme, TopBar } from "./frame.js";
import { html, render, useEffect, useState } from "./html.js";
import { List, listQuery } from "./list.js";
import { Connection, FirstSteps, Freshness, isLocked, Locked, Trouble } from "./status.js";
import { Trends } from "./trends.js";

const THEME = "betastream-theme";
const LIST_MS = 2000;
const OVERVIEW_MS = 30_000;

function keepTheme(theme) {
  localStorage.setItem(THEME, theme);
  applyTheme(theme);
}

function Page({ overview, feed, shown, children }) {
  const state = { feed, shown, staleAfterS: overview?.stale_after_s };
  return html`
    <${TopBar} subtitle=${overview?.name === "betastream" ? "" : overview?.name} onTheme=${keepTheme}
      ><${Connection} ...${state}
    /><//>
    <main>
      ${isLocked(feed.error) ? html`<${Locked} error=${feed.error} />` : html`<${Trouble} ...${state} />${children}`}
    </main>
  `;
}

function ListPage({ view, onView }) {
  const feed = usePolled("experiments", listQuery(view), LIST_MS);
  const listing = feed.data;
  return html`
    <${Page} overview=${listing} feed=${feed} shown=${listing?.experiments ?? []}>
      ${listing?.total === 0 && html`<${FirstSteps} name=${listing.name} />`}
      ${listing?.total > 0 && html`<${List} listing=${listing} view=${view} onView=${onView} />`}
    <//>
  `;
}

function ExperimentPage({ experiment }) {
  const overview = usePolled("experiments", { limit: 0 }, OVERVIEW_MS).data;
  const feed = useSnapshot(experiment);
  const history = useHistory(experiment);
  const snapshot = feed.data;
  const trends = (series) => html`<${Trends} snapshot=${snapshot} history=${history} series=${series} />`;
  const freshness = html`<${Freshness} of=${snapshot} staleAfterS=${overview?.stale_after_s} />`;
  return html`
    <${Page} overview=${overview} feed=${feed} shown=${snapshot ? [snapshot] : []}>
      ${snapshot && html`<${Experiment} snapshot=${snapshot} freshness=${freshness} trends=${trends} back=${html`<a href="#">Experiments</a>`} />`}
      ${
        snapshot === null &&
        html`<section class="card empty">
          <h1>Nothing yet for <${Name} of=${experiment} /></h1>
          <p>
            It will appear here with its first assignment. Names are compared exactly:
            <a href="#">see all experiments</a>.
          </p>
        </section>`
      }
    <//>
  `;
}

const readView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function App() {
  const [view, setView] = useState(readView);
  useEffect(() => {
    addEventListener("hashchange", () => {
      setView(readView());
      scrollTo(0, 0);
    });
  }, []);
  useEffect(() => {
    document.title = view.experiment ? `${view.experiment} · betastream` : "betastream";
  }, [view.experiment]);
  const onView = (next) => {
    history.replaceState(
      null,
      "",
      `#${new URLSearchParams(Object.entries(next).filter(([, value]) => value))}`,
    );
    setView(readView());
  };
  if (view.experiment)
    return html`<${ExperimentPage} key=${view.experiment} experiment=${view.experiment} />`;
  return html`<${ListPage} view=${view} onView=${onView} />`;
}

applyTheme(localStorage.getItem(THEME));
render(html`<${App} />`, document.body);
