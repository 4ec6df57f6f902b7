// The address's fragment holds the view, so that any view can be bookmarked. The tab keeps the place in each.

import { useEffect, useLayoutEffect, useState } from "../common/html.js";
import { kept } from "./storage.js";

const saved = kept("sessionStorage", "betastream-places");
const places = new Map(JSON.parse(saved.get()));
addEventListener("pagehide", () => saved.set(JSON.stringify([...places])));
// The browser would scroll before the figures have come, while the page is still short.
history.scrollRestoration = "manual";

const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const address = (view) => `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
const pageOf = (view) => address({ ...view, metric: null });

/** Has the view open at its top, wherever the reader last left it. */
export const forgetPlace = (view) => places.delete(pageOf(view));

/** The view, and `go(next, { step })`. Back undoes a step, and passes over any other change. */
export function useView() {
  const [view, setView] = useState(read);
  useEffect(() => addEventListener("hashchange", () => setView(read())), []);
  const go = (next, { step } = {}) => {
    if (pageOf(next) !== pageOf(view)) forgetPlace(next);
    history[step ? "pushState" : "replaceState"](null, "", address(next));
    setView(read());
  };
  return [view, go];
}

/** Returns to the reader's place once the view is `drawn` at its full height, and then follows it. */
export function usePlace(view, drawn) {
  const page = pageOf(view);
  useLayoutEffect(() => {
    scrollTo(0, 0);
  }, [page]);
  useLayoutEffect(() => {
    if (!drawn) return;
    if (places.has(page)) scrollTo(0, places.get(page));
    const follow = () => pageOf(read()) === page && places.set(page, scrollY);
    addEventListener("scroll", follow);
    return () => removeEventListener("scroll", follow);
  }, [page, drawn]);
}
