"""What the overview and the README say about the results, written from the published claims."""

import re
from pathlib import Path

from .claims import Claim, Published, table

_HEADLINES = [
    "paper-norm",
    "corrected-norm",
    "uniform-planes",
    "first-task",
    "data-better",
    "second-task",
    "no-vanishing",
    "xavier-sigmoid",
]
# Each piece of advice, and the claims that support it.
_ADVICE = {
    "**A smooth regression, with sigmoid or tanh units: `fitted`.**": [
        "fitted-smooth",
        "fitted-held-back",
        "fitted-every",
    ],
    "**A noisy table: the default is enough,** and `fitted` is safe.": [
        "fitted-safe",
        "fitted-tables",
    ],
    "**More than a few hidden layers: `critical`.**": ["critical-50", "critical-100"],
    (
        "**Raw inputs, or no time to tune the rate: `anchored`.** "
        "Otherwise it only ties with the default."
    ): ["correction-wins-second", "anchored-several"],
    "**ReLU units: `he`.**": ["he-relu"],
}
_GENERATED_PART = re.compile(r"<!-- (\w+) -->.*?<!-- /\1 -->", re.DOTALL)


def headlines(published: Published) -> str:
    claims = _by_id(published)
    return table(claims[name] for name in _HEADLINES)


def advice(published: Published) -> str:
    claims = _by_id(published)
    lines = []
    for choice, names in _ADVICE.items():
        lines.append(f"- {choice}")
        lines += [f"  - {_as_reason(claims[name])}" for name in names]
    return "\n".join(lines)


def refreshed(readme: str, published: Published) -> str:
    """The README with each part between <!-- name --> and <!-- /name --> written anew."""
    writers = {"headlines": headlines, "advice": advice}

    def rewrite(part: re.Match[str]) -> str:
        name = part[1]
        return f"<!-- {name} -->\n\n{writers[name](published)}\n\n<!-- /{name} -->"

    return _GENERATED_PART.sub(rewrite, readme)


def update_readme(path: Path, published: Published) -> None:
    readme = path.read_text(encoding="utf-8")
    path.write_text(refreshed(readme, published), encoding="utf-8")


def _as_reason(claim: Claim) -> str:
    return f"“{claim.statement}” *{claim.verdict}* ({claim.measure}: {claim.measured})."


def _by_id(published: Published) -> dict[str, Claim]:
    return {claim.id: claim for claims in published.values() for claim in claims}
