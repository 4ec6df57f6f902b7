"""Tells, from a sample of the ids as they were written, why outcomes match no assignment."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import islice

import numpy as np

from betastream.decode.fields.originals import Originals
from betastream.decode.rejections import quote
from betastream.definitions.mapping import IDS
from betastream.model.facts import OUTCOME, Block, are_linked

# Two samples of this size, from ten million units in any order, have some 40 in common.
_MOST_IDS = 20_000
_ENOUGH, _ENOUGH_SHARE = 3, 0.01
_PREFIX = re.compile(r"\A(?:.*[/:|]|[^\W\d_]+[-_# ])(?=.)|\A[^\W\d_]+(?=\d+\Z)")

# Each step is taken on top of those before it.
_STEPS: dict[str, Callable[[str], str]] = {
    "spaces or quotes around them": lambda text: text.strip().strip("\"'"),
    "letter case": str.casefold,
    "how a number is written": lambda text: text.removesuffix(".0").lstrip("0"),
    "dashes or braces": lambda text: text.replace("-", "").strip("{}").lstrip("0"),
}
_SHAPES = {
    "numbers": re.compile(r"-?\d+"),
    "UUIDs": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE),
    "email addresses": re.compile(r"[^@]+@[^@]+"),
}


class IdSample:
    def __init__(self, most: int = _MOST_IDS) -> None:
        self._most, self._most_linked = most, 4 * most
        self._assigned: dict[str, None] = {}
        self._answered: dict[str, None] = {}
        self._linked: set[str] = set()
        self._enrolling: set[str] = set()
        self._named: set[str] = set()

    def see(self, block: Block, originals: Originals | None) -> None:
        """The block's facts are of one kind."""
        if not (originals and len(block.facts)):
            return
        if are_linked(block.facts[:1]).any():
            for field in IDS if len(self._linked) < self._most_linked else ():
                self._linked.update(map(str, originals.values(field)))
            return
        are_outcomes = block.facts["kind"][0] & OUTCOME
        ids = self._answered if are_outcomes else self._assigned
        if len(ids) < self._most:
            ids |= dict.fromkeys(map(str, originals.keep(slice(self._most)).values("unit")))
        codes = np.bincount(block.facts["experiment"]).nonzero()[0].tolist()
        (self._named if are_outcomes else self._enrolling).update(map(block.names.__getitem__, codes))

    def causes(self) -> list[str]:
        """A sentence for each that the sample shows."""
        if not self._assigned:
            return []
        strangers = [each for each in self._answered if each not in self._assigned]
        if len(self._linked) >= self._most_linked:
            strangers = []  # any of them may have a link that was not sampled
        strangers = [each for each in strangers if each not in self._linked]
        causes = self._near_misses(strangers) if strangers else []
        if not causes and strangers and len(strangers) == len(self._answered):
            causes = self._other_kind(strangers)
        if unknown := sorted(self._named - self._enrolling - {""}):
            causes.append(
                f"Outcomes name an experiment that no assignment does, such as {quote(unknown[0])}. "
                f"Assignments name {', '.join(map(quote, sorted(self._enrolling)[:5]))}."
            )
        return causes

    def _near_misses(self, strangers: list[str]) -> list[str]:
        pairs: dict[str, list[tuple[str, str]]] = {}
        ours, theirs = list(self._assigned), dict(zip(strangers, strangers, strict=True))
        for difference, step in _STEPS.items():
            ours = list(map(step, ours))
            known = dict(zip(ours, self._assigned, strict=True))
            theirs = dict(zip(theirs, map(step, theirs.values()), strict=True))
            pairs[difference] = [(one, known[key]) for one, key in theirs.items() if key in known]
            for one, _ in pairs[difference]:
                del theirs[one]
        longer = {_PREFIX.sub("", each): each for each in self._assigned}
        pairs["a prefix"] = [(one, longer[one]) for one in theirs if one in longer] + [
            (one, bare) for one in theirs if (bare := _PREFIX.sub("", one)) in self._assigned
        ]
        return [
            f"Some outcomes match no assignment because their ids differ only in {difference}: an outcome "
            f"has {quote(found[0][0])}, and an assignment {quote(found[0][1])}. Ids must be equal."
            for difference, found in pairs.items()
            if len(found) >= min(_ENOUGH, _ENOUGH_SHARE * len(strangers))
        ]

    def _other_kind(self, strangers: list[str]) -> list[str]:
        ours, theirs = _shape(list(islice(self._assigned, 100))), _shape(strangers[:100])
        if ours == theirs:
            return []
        return [
            f"Assignments and outcomes seem to use different kinds of id: {ours} such as "
            f"{quote(next(iter(self._assigned)))}, and {theirs} such as {quote(strangers[0])}. "
            "If they are the same people's, link them with `same_as`."
        ]


def _shape(ids: list[str]) -> str:
    shapes = (next((name for name, form in _SHAPES.items() if form.fullmatch(each)), "text") for each in ids)
    return Counter(shapes).most_common(1)[0][0]
