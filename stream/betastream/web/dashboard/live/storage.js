// What the page keeps from one visit to the next. Where the browser denies storage, it lasts until a reload.

/** One text, or null, in `area`: "localStorage" or "sessionStorage". */
export function kept(area, key) {
  let unsaved;
  return {
    get() {
      try {
        return unsaved === undefined ? window[area].getItem(key) : unsaved;
      } catch {
        return null;
      }
    },
    /** For a change that another tab makes. */
    watch: (listener) => addEventListener("storage", (event) => event.key === key && listener()),
    set(text) {
      try {
        if (text === null) window[area].removeItem(key);
        else window[area].setItem(key, text);
      } catch {
        unsaved = text;
      }
    },
  };
}
