"""Draws the comparison as an SVG bar chart."""

from collections.abc import Mapping
from html import escape

_WIDTH, _LABELS, _BARS, _ROW, _TOP = 760, 230, 440, 30, 48
_OURS, _THEIRS = "#2563eb", "#94a3b8"


def bar_chart(title: str, rates: Mapping[str, float], highlight: str) -> str:
    height = _TOP + _ROW * len(rates) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="14" fill="#0f172a">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="16" y="28" font-weight="600">{escape(title)}</text>',
    ]
    for row, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        top, length = _TOP + row * _ROW, _BARS * rate / max(rates.values())
        colour = _OURS if name == highlight else _THEIRS
        parts += [
            f'<text x="{_LABELS - 10}" y="{top + 16}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length:.1f}" height="22" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 8:.1f}" y="{top + 16}">{float(f"{rate:.3g}"):,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
