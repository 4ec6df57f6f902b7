// Templates build DOM nodes and never parse a value as markup, so a name is always text.
// As in JSX, a line break next to a tag or a value is no space.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);
export { render } from "../vendor/preact.js";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";
