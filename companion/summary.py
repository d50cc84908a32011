"""What the README, the overview and the page of verdicts say, written from the published claims."""

import re
from collections.abc import Iterable
from pathlib import Path

import nbformat

from .claims import OURS, Claim, Published
from .paths import NOTEBOOKS
from .publishing import write_all
from .words import plain

IDEA = (
    "Three squares of inputs. In the first, one unit's output rises across a line through a "
    "point P, in the direction u. In the second, many of the default's lines miss the square. "
    "In the third, all of the paper's lines cross it."
)
# Each finding, and the claims that must keep their verdicts for it to be true.
_FINDINGS = {
    (
        "**With up to three inputs between 0 and 1, the rule often beats PyTorch's default.** With "
        "tuned learning rates it does so even at several hidden layers, which the author could not "
        "show. With twelve inputs we could show no gain."
    ): ["first-task-tuned", "paper-deep", "paper-deep-many"],
    (
        "**Standardising the inputs helps as much as the rule does.** With several inputs of mean "
        "0 and variance 1, and tuned learning rates, the default is as good or better."
    ): ["paper-deep-standardised", "paper-several"],
    (
        "**The derivation has an error.** The length 8.41/n is meant to give a unit's weighted sum "
        "a standard deviation of 1.45. The length that does so is 1.45·√6, for any n. The two "
        "differ most with many inputs."
    ): ["paper-norm", "corrected-norm"],
    (
        "**The paper's two experiments never call `zero_grad`.** With that mended, at its own "
        "learning rate and on raw rows, its big win with one input becomes a small one. Its tie "
        "with three inputs becomes a win, though most of the eight earlier methods that it "
        "reviews then do better still."
    ): ["first-task", "second-task", "second-task-zeroed", "survey-second"],
}
# Each protocol, and for each of the paper's tasks the claim and the number that answer it.
_PROTOCOLS = {
    "As published: one learning rate, raw rows, no `zero_grad`": [
        ("first-task", "written"),
        ("second-task", "ratio"),
    ],
    "The same, with gradients zeroed": [("first-task", "zeroed"), ("second-task-zeroed", "ratio")],
    "Rows scaled (inputs from 0 to 1), and learning rates tuned": [
        ("first-task-tuned", "ratio"),
        ("second-task-tuned", "ratio"),
    ],
}
_SURPRISE = " (The last run did not bear this out.)"
# A reader's case, what to use, and the claims that support it. The first gives the figure.
_ADVICE = [
    ("A few layers", "The plain call", ["aligned-tuned", "aligned-usual-rate"]),
    ("Many layers", "The plain call", ["aligned-deep"]),
    (
        "Targets in their own units",
        "The plain call; standardise them too if they are far smaller than 1",
        ["aligned-own-targets"],
    ),
    ("Inputs in their own units", "Standardise them, then the plain call", ["aligned-own-inputs"]),
    ("A noisy table", "The plain call; expect little from any start", ["aligned-tables"]),
    (
        "A few hundred rows without noise",
        "`mlpinit_lab.fit`, which also trains. It lost to a Gaussian process on a smooth wave, "
        "so try both",
        ["fitted-formulas", "fitted-waves"],
    ),
]
_GENERATED_PART = re.compile(r"<!-- ([\w-]+) -->.*?<!-- /\1 -->", re.DOTALL)


def findings(published: Published) -> str:
    claims = _by_id(published)
    return "\n".join(
        f"{place}. {finding}{_doubt(claims[name] for name in names)}"
        for place, (finding, names) in enumerate(_FINDINGS.items(), 1)
    )


def protocols(published: Published) -> str:
    """Tabulate the rule's error over the default's, on the paper's two tasks, by protocol."""
    claims = _by_id(published)
    lines = ["| Protocol | First task (1 input) | Second task (3 inputs) |", "|---|---|---|"]
    for protocol, places in _PROTOCOLS.items():
        ratios = [plain(claims[name].estimate(number)) for name, number in places]
        lines.append(f"| {protocol} | {' | '.join(ratios)} |")
    return "\n".join(lines)


def advice(published: Published) -> str:
    claims = _by_id(published)
    lines = ["| My case | What to use | Why |", "|---|---|---|"]
    for case, choice, names in _ADVICE:
        reasons = [claims[name] for name in names]
        lines.append(f"| {case} | {choice} | {reasons[0].brief}{_doubt(reasons)} |")
    return "\n".join(lines)


def verdicts(published: Published) -> str:
    return "\n\n".join(
        f"## {_title(number)}\n\nThese are worked out in "
        f"[notebook {number}](../notebooks/{_notebook(number).name}).\n\n" + _apart(claims)
        for number, claims in published.items()
    )


def refreshed(page: str, published: Published) -> str:
    """Return the page with each part between <!-- name --> and <!-- /name --> written anew.

    A claim's id stands for its figure, in Chinese.
    """
    writers = {each.__name__: each for each in (findings, protocols, advice, verdicts)}

    def rewrite(part: re.Match[str]) -> str:
        name = part[1]
        if name not in writers:
            figure = _by_id(published)[name].figure.replace(" to ", " 至 ")
            return f"<!-- {name} -->{figure}<!-- /{name} -->"
        return f"<!-- {name} -->\n\n{writers[name](published)}\n\n<!-- /{name} -->"

    return _GENERATED_PART.sub(rewrite, page)


def update(path: Path, published: Published) -> None:
    page = path.read_text(encoding="utf-8")
    write_all({path: refreshed(page, published).encode()})


def _apart(claims: Iterable[Claim]) -> str:
    groups: dict[str, list[str]] = {"What the authors say": [], "What we ask": []}
    theirs, ours = groups.values()
    for claim in claims:
        place = "" if claim.where == OURS else f" ({claim.where})"
        line = f"- *{claim.statement}*{place} {claim.judged}"
        (ours if claim.where == OURS else theirs).append(line)
    return "\n\n".join(
        f"**{title}**\n\n" + "\n".join(lines) for title, lines in groups.items() if lines
    )


def _doubt(claims: Iterable[Claim]) -> str:
    return _SURPRISE if any(claim.surprising for claim in claims) else ""


def _by_id(published: Published) -> dict[str, Claim]:
    return {claim.id: claim for claims in published.values() for claim in claims}


def _notebook(number: str) -> Path:
    return min(NOTEBOOKS.glob(f"{number}_*.ipynb"))


def _title(number: str) -> str:
    opening = nbformat.read(_notebook(number), as_version=4).cells[0].source
    return opening.partition("\n")[0].removeprefix("# ")
