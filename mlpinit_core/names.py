"""Refuse a misspelt name, and suggest the nearest."""

from collections.abc import Collection
from difflib import get_close_matches


def choose(name: str, known: Collection[str], what: str) -> str:
    """Return `name` if it is one of `known`."""
    if isinstance(name, str) and name in known:
        return name
    nearest = get_close_matches(str(name).lower(), known)
    hint = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
    raise ValueError(f"Unknown {what} {name!r}. {hint}The choices are: {', '.join(known) or 'none'}.")
