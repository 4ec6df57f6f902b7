// The checks on the model's assumptions, in their own words. Warnings come first.

import { Badge, Card, Sentence } from "../common/controls.js";
import { plural, title } from "../common/format.js";
import { html } from "../common/html.js";

const STATES = {
  warning: { order: 0, tone: "warning", label: "Warning" },
  ok: { order: 1, tone: "ok", label: "OK" },
  too_little_data: { order: 2, tone: "waiting", label: "Too little data" },
};

export function Checks({ checks }) {
  const entries = Object.entries(checks).sort(
    ([, a], [, b]) => STATES[a.state].order - STATES[b.state].order,
  );
  const warnings = entries.filter(([, check]) => check.state === "warning").length;
  return html`
    <${Card}
      area="wide"
      heading="Checks"
      hint="Whether the assumptions behind these figures hold: ${warnings ? plural(warnings, "warning") : "no warnings"}."
    >
      <ul class="checks">
        ${entries.map(
          ([name, { state, message }]) =>
            html`<li key=${name}>
              <b>${title(name)}</b><${Badge} tone=${STATES[state].tone}>${STATES[state].label}<//>
              <p><${Sentence} of=${message} /></p>
            </li>`,
        )}
      </ul>
    <//>
  `;
}
