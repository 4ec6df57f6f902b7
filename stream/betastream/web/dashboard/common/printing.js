// Paper has no buttons and no scroll bars, so whatever hides a part on screen asks whether we are printing.

import { useLayoutEffect, useState } from "./html.js";

const watchers = new Set();
const paper = matchMedia("print");
let printing = paper.matches;

function announce(value) {
  printing = value;
  for (const watcher of watchers) watcher(value);
}

// Preact renders in a microtask, which is before the browser lays out the pages.
addEventListener("beforeprint", () => announce(true));
addEventListener("afterprint", () => announce(paper.matches));
paper.addEventListener("change", () => announce(paper.matches));

export function usePrinting() {
  const [value, watcher] = useState(printing);
  useLayoutEffect(() => {
    watchers.add(watcher);
    return () => watchers.delete(watcher);
  }, []);
  return value;
}
