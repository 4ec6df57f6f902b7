"""One HTML file that shows snapshots with the dashboard's own charts, and needs no server or network."""

import base64
import re
from pathlib import Path
from typing import Any

import orjson

_DASHBOARD = Path(__file__).parent / "dashboard"
_ENTRY = "report.js"
_STYLES = ("theme.css", "page.css", "figures.css", "print.css")
_FONT = "../vendor/inter.woff2"
_IMPORT = re.compile(r'\bfrom ?"(\.\.?/[\w/-]+\.js)"')

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>betastream report</title>
<style>{style}</style>
<script type="application/json" id="snapshots">{snapshots}</script>
<script type="importmap">{import_map}</script>
<script type="module">import "{entry}";</script>
</head>
<body><noscript>This report needs JavaScript.</noscript></body>
</html>
"""


def render(snapshots: list[dict[str, Any]]) -> str:
    """The page, to be saved as UTF-8."""
    style = "".join((_DASHBOARD / "styles" / name).read_text(encoding="utf-8") for name in _STYLES)
    return _PAGE.format(
        style=style.replace(_FONT, _data_url("font/woff2", (_DASHBOARD / "styles" / _FONT).read_bytes())),
        # With no "<" in it, no name can end the script element.
        snapshots=orjson.dumps(snapshots).decode().replace("<", r"\u003c"),
        import_map=orjson.dumps({"imports": _modules()}).decode(),
        entry=_ENTRY,
    )


def _modules() -> dict[str, str]:
    """The entry and all that it imports, by file name: a data URL has no folder to be relative to."""
    modules: dict[str, str] = {}
    pending = [_DASHBOARD / _ENTRY]
    while pending:
        path = pending.pop()
        if path.name not in modules:
            source = path.read_text(encoding="utf-8")
            pending += [path.parent / imported for imported in _IMPORT.findall(source)]
            bare = _IMPORT.sub(lambda match: f'from "{Path(match[1]).name}"', source)
            modules[path.name] = _data_url("text/javascript", bare.encode())
    return modules


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
