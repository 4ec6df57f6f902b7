// Who takes part and what counts: a served arm, the share of traffic, and the stretches of time left out.

import { Name, Sentence, useFew } from "../common/controls.js";
import { moment, rough } from "../common/format.js";
import { html } from "../common/html.js";

const FEW = 3;
const LEFT_OUT = { assignment: "Units that enrolled", outcome: "Outcomes" };

/** A choice of the user's, so it is neither an alarm nor an alert. */
const Note = ({ heading, children }) =>
  html`<p class="notice chosen"><span><b>${heading}.</b> ${children}</span></p>`;

function Ignored({ stretches }) {
  const [shown, more] = useFew(stretches, FEW, "ignored stretches");
  return html`
    ${shown.map(
      ({ from, to, kind, metric }) =>
        html`<${Note} heading="Ignored">
          ${LEFT_OUT[kind] ?? "Outcomes, and units that enrolled,"}${metric !== null && html` of <${Name} of=${metric} />`}${" "}
          from ${moment(from)} to ${moment(to)} are left out.
        <//>`,
    )}
    ${more}
  `;
}

export function Scope({ snapshot: { allocation, start, end, as_of, ignored = [] } }) {
  const { serve = null, traffic = 1, control, message } = allocation;
  const hasEnded = end && as_of && as_of >= end;
  const span = [start && `from ${moment(start)}`, end && `before ${moment(end)}`].filter(Boolean).join(" and ");
  return html`
    ${serve !== null && html`<${Note} heading=${html`Serving <${Name} of=${serve} />`}><${Sentence} of=${message} /><//>`}
    ${serve === null && traffic < 1 && html`<${Note} heading="${rough(traffic)} of traffic takes part">The rest get <${Name} of=${control} />, and are not counted. The weights are shares of those who take part.<//>`}
    ${span && html`<${Note} heading=${hasEnded ? "Enrolment has ended" : "Enrolment"}>Only assignments dated ${span} enrol.<//>`}
    <${Ignored} stretches=${ignored} />
  `;
}
