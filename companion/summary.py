"""What the overview and the README say about the results, written from the published claims."""

import re
from pathlib import Path

from .claims import Claim, Published, table

_HEADLINES = [
    "paper-norm",
    "uniform-planes",
    "more-even",
    "first-task",
    "data-better",
    "second-task",
    "no-vanishing",
    "analysis-carries",
    "xavier-sigmoid",
    "corrected-norm",
    "second-task-zeroed",
    "paper-deep",
    "paper-several",
]
# Each piece of advice, and the training experiments that support it.
_ADVICE = {
    "**A few ReLU or GELU layers, on standardised inputs: keep PyTorch's default.**": [
        "default-regression",
        "default-classification",
    ],
    (
        "**Inputs in their own units: standardise them.** If you cannot, `anchored` may help: "
        "of our six tasks it did on two, and did harm on one."
    ): ["raw-inputs"],
    "**A noisy table: the default is enough.** `fitted` does as well, with no rate to tune.": [
        "fitted-tables"
    ],
    "**A few hundred rows without noise: `fitted`,** unless you need error bars.": [
        "fitted-formulas",
        "fitted-every",
        "fitted-few-rows",
    ],
    (
        "**A deep sigmoid network: add batch normalisation.** If it must stay plain, `critical` "
        "needs no data, and on our one task it ties with `anchored` and centred LSUV."
    ): [
        "critical-trains",
        "critical-leads",
    ],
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
