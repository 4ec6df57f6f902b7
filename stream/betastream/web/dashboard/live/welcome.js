// What stands in place of the figures: a request for the token, or the first steps.

import { html, useState } from "../common/html.js";
import { token } from "./api.js";

// The server takes no longer one.
const LONGEST_TOKEN = 8000;

function problemWith(text) {
  if (text.length > LONGEST_TOKEN) return "That is too long to be a token.";
  return /^[!-~]+$/.test(text) ? null : "A token is one word of printable ASCII.";
}

export function Locked({ error, onToken }) {
  const [problem, setProblem] = useState(token.get() === null ? null : "That token was refused.");
  if (error.status === 403)
    return html`<section class="card empty">
      <h1>Results are not served here</h1>
      <p>${error.message}</p>
    </section>`;
  const submit = (event) => {
    event.preventDefault();
    const text = event.target.token.value.trim().replace(/^(authorization:\s*)?bearer\s+/i, "");
    setProblem(problemWith(text));
    if (!problemWith(text)) onToken(text);
  };
  return html`
    <form class="card empty" onSubmit=${submit}>
      <h1>These results need a token</h1>
      <p>It is the server's BETASTREAM_HTTP_TOKEN. This browser keeps it until you sign out.</p>
      <div class="row">
        <input name="token" type="password" autocomplete="off" aria-label="Token" required autofocus />
        <button class="primary">Open</button>
      </div>
      ${problem && html`<p role="alert">${problem}</p>`}
    </form>
  `;
}

/** As one word of a POSIX shell. */
const quoted = (text) => (/^[\w.,:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

const example = (brokers, name) => `from betastream import Allocator
weights = {"example": {"control": 0.5, "blue": 0.5}}
with Allocator(${JSON.stringify(brokers)}, name=${JSON.stringify(name)}, fallback=weights) as allocator:
    allocator.assign("example", "user-1")
    allocator.record("example", "user-1", True)`;

export const FirstSteps = ({ brokers, name }) => html`
  <section class="card empty">
    <h1>No experiments yet</h1>
    <p>One appears here as soon as a worker reads its first assignment.</p>
    <p>This sends an assignment to <code>${name}.assignments</code>, and its outcome:</p>
    <pre>python3 -c ${quoted(example(brokers, name))}</pre>
    <p>Already sending? This says what would be counted. Add the worker's <code>--config</code>, if it has one.</p>
    <pre>betastream doctor --brokers ${quoted(brokers)} --name ${quoted(name)}</pre>
    <p>Only looking? This runs a simulated experiment:</p>
    <pre>betastream demo</pre>
    <p class="hint">
      Run them where betastream is installed, with any security settings for Kafka in the environment.
    </p>
  </section>
`;
