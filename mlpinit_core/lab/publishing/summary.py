"""What the overview and the README say about the results, written from the published claims."""

import re
from pathlib import Path

from .claims import Claim, table

Published = dict[str, list[Claim]]
_HEADLINES = [
    *("paper-norm", "corrected-norm", "uniform-planes", "first-task", "data-better", "second-task"),
    *("no-vanishing", "xavier-sigmoid"),
]
# Each piece of advice, and the claims that support it.
_ADVICE = {
    "**A smooth regression, with sigmoid or tanh units: `fitted`.**": "fitted-smooth fitted-held-back fitted-every",
    "**A noisy table: the default is enough,** and `fitted` is safe.": "fitted-safe fitted-tables",
    "**More than a few hidden layers: `critical`.**": "critical-50 critical-100",
    "**Raw inputs, or no time to tune the rate: `anchored`.** Otherwise it only ties with the default.": (
        "correction-wins-second anchored-several"
    ),
    "**ReLU units: `he`.**": "he-relu",
}


def headlines(published: Published) -> str:
    claims = _by_id(published)
    return table(claims[name] for name in _HEADLINES)


def advice(published: Published) -> str:
    claims, lines = _by_id(published), []
    for choice, names in _ADVICE.items():
        reasons = map(claims.__getitem__, names.split())
        lines += [f"- {choice}", *(f"  - “{c.statement}” *{c.verdict}* ({c.measure}: {c.measured})." for c in reasons)]
    return "\n".join(lines)


def refreshed(readme: str, published: Published) -> str:
    """The README with each part between <!-- name --> and <!-- /name --> written anew."""
    parts = {"headlines": headlines, "advice": advice}
    return re.sub(
        r"<!-- (\w+) -->.*?<!-- /\1 -->",
        lambda found: f"<!-- {found[1]} -->\n\n{parts[found[1]](published)}\n\n<!-- /{found[1]} -->",
        readme,
        flags=re.DOTALL,
    )


def update_readme(path: Path, published: Published) -> None:
    path.write_text(refreshed(path.read_text(encoding="utf-8"), published), encoding="utf-8")


def _by_id(published: Published) -> dict[str, Claim]:
    return {claim.id: claim for claims in published.values() for claim in claims}
