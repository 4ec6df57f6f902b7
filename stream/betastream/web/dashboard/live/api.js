// Requests to the server. Addresses are relative, so that a proxy may put us under any path.

import { kept } from "./storage.js";

// The server sends a heartbeat every 5 s.
export const SILENCE_MS = 12_000;

let skewMs = 0;

/** The server's time: a screen on a wall may have a wrong clock. */
export const now = () => Date.now() + skewMs;

export const token = kept("localStorage", "betastream-token");

/** Throws an error with the reply's `status`, or with none if there was no reply. */
async function request(resource, query, signal) {
  const headers = token.get() === null ? {} : { Authorization: `Bearer ${token.get()}` };
  const reply = await fetch(`api/${resource}?${new URLSearchParams(query)}`, { headers, signal });
  // The header is rounded down to a second, so a small difference means nothing.
  const skew = Date.parse(reply.headers.get("Date")) + 500 - Date.now();
  skewMs = Math.abs(skew) > 2000 ? skew : 0;
  if (reply.ok) return reply;
  // A proxy's refusal is not JSON.
  const { error } = await reply.json().catch(() => ({ error: `HTTP status ${reply.status}` }));
  throw Object.assign(new Error(error), { status: reply.status });
}

export async function get(resource, query, signal, patienceMs = 30_000) {
  return (await request(resource, query, AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]))).json();
}

/**
 * Calls `onEvent` with each snapshot, and with null for each heartbeat, until the stream ends or falls silent.
 * EventSource would do, but it can neither send a token nor notice silence.
 */
export async function stream(experiment, signal, onEvent) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = watch();
  try {
    const reply = await request("stream", { experiment }, AbortSignal.any([signal, silence.signal]));
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (;;) {
      const { done, value } = await reader.read();
      if (done) throw new Error("the stream ended");
      clearTimeout(timer);
      timer = watch();
      const frames = (unfinished + value).split("\n\n");
      unfinished = frames.pop();
      for (const frame of frames)
        onEvent(frame.startsWith(":") ? null : JSON.parse(frame.slice(frame.indexOf("{"))));
    }
  } finally {
    clearTimeout(timer);
  }
}
