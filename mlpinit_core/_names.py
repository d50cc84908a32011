"""Names in messages: refuse a misspelt one, and list a few of many."""

from collections.abc import Collection
from difflib import get_close_matches


def choose(name: str, known: Collection[str], what: str) -> str:
    """Return `name` if it is one of `known`. Otherwise suggest the nearest."""
    if isinstance(name, str) and name in known:
        return name
    nearest = get_close_matches(str(name).lower(), known)
    hint = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
    choices = ", ".join(known) or "none"
    raise ValueError(f"Unknown {what} {name!r}. {hint}The choices are: {choices}.")


def listed(names: Collection[str], most: int = 5) -> str:
    """List the first few names, and say how many more there are."""
    shown = ", ".join([*names][:most])
    more = len(names) - most
    return f"{shown} and {more} more" if more > 0 else shown
