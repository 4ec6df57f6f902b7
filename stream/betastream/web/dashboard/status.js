// Says how far the figures can be trusted, and what to do when there are none.

import { hasToken, keepToken } from "./api.js";
import { Badge, Notice } from "./controls.js";
import { useNow } from "./feeds.js";
import { duration, moment } from "./format.js";
import { html } from "./html.js";

/** `of` is a snapshot or a row of the list. */
export const isStale = (of, now, staleAfterS) =>
  !of.archived && of.as_of !== null && now - Date.parse(of.as_of) > staleAfterS * 1000;

export const isLocked = (error) => error?.status === 401 || error?.status === 403;

export function Freshness({ of, staleAfterS }) {
  const now = useNow();
  if (of.archived) return html`<${Badge}>Archived<//>`;
  if (of.as_of === null) return html`<${Badge} tone="waiting">Catching up<//>`;
  const age = `${duration(now - Date.parse(of.as_of))} ago`;
  if (isStale(of, now, staleAfterS)) return html`<${Badge} tone="warning">Stale: ${age}<//>`;
  return html`<span class="fresh" title="All events up to ${moment(of.as_of)} are counted">${age}</span>`;
}

/** `shown` holds the snapshots or rows on the page. */
export function Connection({ feed, shown, staleAfterS }) {
  const now = useNow();
  if (isLocked(feed.error)) return null;
  if (feed.error?.status === 503) return html`<${Badge} tone="waiting">Waiting<//>`;
  if (feed.error) return html`<${Badge} tone="warning">Offline<//>`;
  if (feed.at === undefined) return html`<${Badge} tone="waiting">Connecting<//>`;
  if (shown.some((each) => isStale(each, now, staleAfterS))) return html`<${Badge} tone="warning">Stale<//>`;
  return html`<span class="badge live" role="status">Live</span>`;
}

export function Trouble({ feed, shown, staleAfterS }) {
  const now = useNow();
  if (feed.error?.status === 503)
    return html`<${Notice}
      ><b>The server is not ready:</b> ${feed.error.message}. If this lasts, check that Kafka and a worker are
      running.<//
    >`;
  if (feed.error) {
    const since = feed.at && `These figures are from ${moment(feed.at)}.`;
    return html`<${Notice}><b>Connection lost.</b> ${since} Trying again.<//>`;
  }
  const stale = shown.filter((each) => isStale(each, now, staleAfterS));
  if (stale.length === 0) return null;
  const oldest = Math.min(...stale.map((each) => Date.parse(each.as_of)));
  return html`<${Notice}
    ><b>Stale data.</b> Events after ${moment(oldest)} may not be counted yet. The workers are behind or
    stopped, or Kafka cannot be reached.<//
  >`;
}

export function Locked({ error }) {
  if (error.status === 403)
    return html`<section class="card empty">
      <h1>Results are not served here</h1>
      <p>${error.message}</p>
    </section>`;
  const submit = (event) => {
    event.preventDefault();
    keepToken(event.target.token.value.trim());
    location.reload();
  };
  return html`
    <form class="card empty" onSubmit=${submit}>
      <h1>These results need a token</h1>
      <p>
        ${hasToken() ? "That token was refused." : "It is the server's BETASTREAM_HTTP_TOKEN. This browser will remember it."}
      </p>
      <div class="row">
        <input
          name="token"
          type="password"
          autocomplete="off"
          aria-label="Token"
          pattern=" *[!-~]+ *"
          required
          autofocus
        />
        <button class="primary">Open</button>
      </div>
    </form>
  `;
}

export const FirstSteps = ({ name }) => html`
  <section class="card empty">
    <h1>No experiments yet</h1>
    <p>One appears here as soon as a worker reads its first assignment.</p>
    <p>Send an assignment to <code>${name}.assignments</code>:</p>
    <pre>{"experiment": "checkout", "unit": "user-1", "arm": "blue"}</pre>
    <p>and its outcome to <code>${name}.outcomes</code>:</p>
    <pre>{"experiment": "checkout", "unit": "user-1", "success": true}</pre>
    <p>Already sending? <code>betastream doctor</code> says what would be counted.</p>
    <p>Only looking? <code>betastream demo</code> runs a simulated experiment.</p>
  </section>
`;
