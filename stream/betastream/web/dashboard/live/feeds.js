// Hooks that keep data fresh. Each gives the last data that it had, and the error if its last try failed.
// `current` says that the data answers what is asked now.

import { useEffect, useState } from "../common/html.js";
import { get, now, SILENCE_MS, stream } from "./api.js";

const RETRY_MS = 2000;
// With the pause before it, a poll gives up as soon as a stream does.
const POLL_PATIENCE_MS = SILENCE_MS - RETRY_MS;
const HISTORY_MS = 3000;
// Past this many we fetch the server's thinned history afresh.
const MOST_POINTS = 1200;

function useVisible() {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return visible;
}

// A hidden tab lets go, since a browser allows only six connections to a server.
function useRepeated(attempt, pauseMs, question) {
  const [feed, setFeed] = useState({});
  const visible = useVisible();
  useEffect(() => {
    if (!visible) return;
    const stop = new AbortController();
    const publish = (data) => stop.signal.aborted || setFeed({ data, question });
    (async () => {
      while (!stop.signal.aborted) {
        let pause = pauseMs;
        try {
          await attempt(stop.signal, publish);
        } catch (error) {
          if (!stop.signal.aborted) setFeed((last) => ({ ...last, error }));
          pause = RETRY_MS;
        }
        await new Promise((resume) => setTimeout(resume, pause));
      }
    })();
    return () => stop.abort();
  }, [visible, question]);
  return { ...feed, current: feed.question === question };
}

export function usePolled(resource, query, pauseMs) {
  const poll = async (signal, publish) => publish(await get(resource, query, signal, POLL_PATIENCE_MS));
  return useRepeated(poll, pauseMs, JSON.stringify([resource, query]));
}

// Versions compare only within one founding of the state.
const isBehind = (arriving, held) => arriving.founded === held.founded && arriving.version < held.version;

/** `data` is undefined until the server has answered, and null while it has no such experiment. */
export function useSnapshot(experiment) {
  let latest = null;
  const follow = (signal, publish) =>
    stream(experiment, signal, (snapshot) => {
      // After a reconnection, another worker may be a step behind the last one.
      if (snapshot && !(latest && isBehind(snapshot, latest))) latest = snapshot;
      publish(latest);
    });
  return useRepeated(follow, RETRY_MS, experiment);
}

export function useHistory(experiment) {
  let points = [];
  const extend = async (signal, publish) => {
    const since = points.length < MOST_POINTS ? points.at(-1)?.time : undefined;
    const fresh = (await get("history", { experiment, ...(since && { since }) }, signal)).points;
    points = since ? [...points.filter((point) => point.time < since), ...fresh] : fresh;
    publish(points);
  };
  return useRepeated(extend, HISTORY_MS, experiment);
}

/** The server's time, which renders the caller again each second. */
export function useNow() {
  const [, tick] = useState();
  useEffect(() => {
    const timer = setInterval(() => tick({}), 1000);
    return () => clearInterval(timer);
  }, []);
  return now();
}
