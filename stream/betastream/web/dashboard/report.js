// The entry point of a report: the snapshots are in the page itself.

import { useFew } from "./common/controls.js";
import { count, moment, plural } from "./common/format.js";
import { TopBar } from "./common/frame.js";
import { html, render, useState } from "./common/html.js";
import { Experiment } from "./experiment/experiment.js";

const FEW = 10;
// Each experiment is some hundreds of elements, so beyond this the reader has to search.
const MOST = 200;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function Section({ snapshot }) {
  const [choice, setChoice] = useState(null);
  const freshness = snapshot.as_of ? moment(snapshot.as_of) : "the end";
  return html`<${Experiment} snapshot=${snapshot} choice=${choice} onChoose=${setChoice} freshness=${freshness} />`;
}

function Report({ snapshots }) {
  const [text, setText] = useState("");
  const found = snapshots
    .filter((snapshot) => snapshot.experiment.toLowerCase().includes(text.trim().toLowerCase()))
    .sort((a, b) => byName(a.experiment, b.experiment));
  const extent = (found.length < snapshots.length ? `${count(found.length)} of ` : "") + plural(snapshots.length, "experiment");
  const [shown, more] = useFew(found.slice(0, MOST), FEW, "experiments");
  return html`
    <${TopBar} subtitle="Report on ${extent}">
      ${snapshots.length > 1 && html`<input type="search" placeholder="Search by name" aria-label="Search by name" onInput=${(event) => setText(event.target.value)} />`}
    <//>
    <main>
      ${shown.map((snapshot) => html`<${Section} key=${snapshot.experiment} snapshot=${snapshot} />`)}
      ${found.length === 0 && html`<p class="nothing">No experiments.</p>`} ${more}
      ${found.length > MOST && html`<p class="aside">Search to reach the other ${plural(found.length - MOST, "experiment")}.</p>`}
    </main>
  `;
}

render(
  html`<${Report} snapshots=${JSON.parse(document.getElementById("snapshots").textContent)} />`,
  document.body,
);
