// The bar across the top of the dashboard and of a report.

import { Icon } from "./controls.js";
import { html } from "./html.js";

export function applyTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

function otherTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  return (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
}

/** A report has no `home`: in a notebook's frame, a link would load the notebook. */
export const TopBar = ({ home, subtitle, onTheme = applyTheme, children }) => html`
  <header class="top">
    <a class="brand" href=${home}>
      <svg viewBox="0 0 32 32" aria-hidden="true">
        <rect width="32" height="32" rx="8" />
        <path d="M5 24c4 0 4-16 8-16s5 16 14 16" />
      </svg>
      betastream
    </a>
    <span class="subtitle">${subtitle}</span>
    ${children}
    <button class="theme" aria-label="Switch between light and dark" onClick=${() => onTheme(otherTheme())}>
      <${Icon} name="theme" />
    </button>
  </header>
`;
