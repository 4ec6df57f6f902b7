"""Which arms take no part, and why."""

from betastream.posterior.checks import Check, ok, too_little_data, warning

_NAMED = 5


def strays(names: list[str], units: int, has_units: bool) -> Check:
    evidence = {"count": len(names), "arms": names[:_NAMED], "units": units}
    if not names:
        return (ok if has_units else too_little_data)("No arm looks like a mistake.", **evidence)
    advice = "They get no traffic and take no part. Look for a typing error or a bug, or declare `arms`."
    return warning(f"These arms look like mistakes: {_listed(names)}. {advice}", **evidence)


def guardrails(failed: list[tuple[str, str]], unread: list[str], has_outcomes: bool) -> Check:
    """`failed` are pairs of arm and metric. `unread` are metrics on which the arms cannot be compared."""
    evidence = {"count": len(failed), "failed": [{"arm": a, "metric": m} for a, m in failed[:_NAMED]]}
    if failed:
        worse = _listed([f"{arm} on {metric}" for arm, metric in failed])
        return warning(
            f"These are shown to be worse than the control, and get no traffic: {worse}.", **evidence
        )
    if unread:
        advice = 'If only successes are sent, set `missing = "failure"`.'
        return warning(
            f"No failure has been seen in {_listed(unread)}, so it guards nothing. {advice}", **evidence
        )
    if not has_outcomes:
        return too_little_data("No arm has a settled outcome to set beside the control's.", **evidence)
    return ok("No arm is shown to be worse than the control.", **evidence)


def control(name: str, arms: list[str]) -> Check:
    message = f"The `control` is {name}, but there is no such arm, and so no lift."
    if len(arms) < 2:
        return too_little_data(message, control=name)
    return warning(f"{message} The arms are {_listed(arms)}.", control=name)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
