// Says how far the figures can be trusted.

import { Badge, Notice } from "../common/controls.js";
import { duration, moment } from "../common/format.js";
import { html } from "../common/html.js";
import { useNow } from "./feeds.js";

const isStale = (asOf, now, staleAfterS) => now - Date.parse(asOf) > staleAfterS * 1000;

export const isLocked = (error) => error?.status === 401 || error?.status === 403;

/** `of` is a snapshot or a row of the list. */
export function Freshness({ of, staleAfterS }) {
  const now = useNow();
  if (of.archived) return html`<${Badge}>Archived<//>`;
  if (of.as_of === null) return html`<${Badge} tone="waiting">Catching up<//>`;
  const age = `${duration(now - Date.parse(of.as_of))} ago`;
  if (isStale(of.as_of, now, staleAfterS)) return html`<${Badge} tone="warning">Stale: ${age}<//>`;
  return html`<span class="fresh" title="All events up to ${moment(of.as_of)} are counted">${age}</span>`;
}

export function Connection({ feed, asOf, staleAfterS }) {
  const now = useNow();
  if (isLocked(feed.error)) return null;
  if (feed.error?.status === 503) return html`<${Badge} tone="waiting">Waiting<//>`;
  if (feed.error) return html`<${Badge} tone="warning">Offline<//>`;
  if (feed.data === undefined) return html`<${Badge} tone="waiting">Connecting<//>`;
  if (isStale(asOf, now, staleAfterS)) return html`<${Badge} tone="warning">Stale<//>`;
  return html`<span class="badge live" role="status">Live</span>`;
}

export function Trouble({ feed, asOf, staleAfterS }) {
  const now = useNow();
  if (feed.error?.status === 503)
    return html`<${Notice}
      ><b>The server is not ready:</b> ${feed.error.message}. If this lasts, check that Kafka and a worker are
      running.<//
    >`;
  if (feed.error) {
    const since = asOf && `These figures are from ${moment(asOf)}.`;
    return html`<${Notice}><b>Connection lost.</b> ${since} Trying again.<//>`;
  }
  if (!isStale(asOf, now, staleAfterS)) return null;
  return html`<${Notice}
    ><b>Stale data.</b> Events after ${moment(asOf)} may not be counted yet. The workers are behind or
    stopped, or Kafka cannot be reached.<//
  >`;
}
