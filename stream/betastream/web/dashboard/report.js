// The entry point of a report: the snapshots are in the page itself.

import { useFew } from "./controls.js";
import { Experiment } from "./experiment.js";
import { moment, plural } from "./format.js";
import { TopBar } from "./frame.js";
import { html, render, useState } from "./html.js";

const FEW = 10;
// Each experiment is some hundreds of elements, so beyond this the reader has to search.
const MOST = 200;

function Report({ snapshots }) {
  const [text, setText] = useState("");
  const found = snapshots.filter((snapshot) =>
    snapshot.experiment.toLowerCase().includes(text.toLowerCase()),
  );
  const [shown, more] = useFew(found.slice(0, MOST), FEW, "experiments");
  return html`
    <${TopBar} subtitle="Report on ${plural(snapshots.length, "experiment")}">
      ${snapshots.length > 1 && html`<input type="search" placeholder="Search by name" aria-label="Search by name" onInput=${(event) => setText(event.target.value)} />`}
    <//>
    <main>
      ${shown.map((snapshot) => html`<${Experiment} key=${snapshot.experiment} snapshot=${snapshot} freshness=${snapshot.as_of ? moment(snapshot.as_of) : "the end"} />`)}
      ${found.length === 0 && html`<p class="nothing">No experiments.</p>`} ${more}
      ${found.length > MOST && html`<p class="aside">Search to reach the other ${plural(found.length - MOST, "experiment")}.</p>`}
    </main>
  `;
}

render(
  html`<${Report} snapshots=${JSON.parse(document.getElementById("snapshots").textContent)} />`,
  document.body,
);
