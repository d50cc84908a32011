"""What the README, the overview and the page of verdicts say, written from the published claims."""

import re
from collections.abc import Iterable
from pathlib import Path

import nbformat

from .claims import OURS, Claim, Published
from .paths import NOTEBOOKS
from .publishing import write_all

IDEA = (
    "Three squares of inputs. In the first, one unit's output rises across a line through a "
    "point P, in the direction u. In the second, many of the default's lines miss the square. "
    "In the third, all of the paper's lines cross it."
)
# Each finding, and the claims that must keep their verdicts for it to be true.
_FINDINGS = {
    (
        "**With up to three inputs between 0 and 1, the rule often beats PyTorch's default,** even "
        "with several hidden layers, which the author could not show. But on the paper's tasks the "
        "gain comes from steeper units, and the default does as well if you standardise so few "
        "inputs. On the one task that we tried with a dozen inputs, we could show no gain."
    ): ["first-task", "paper-deep", "paper-deep-standardised", "paper-deep-many"],
    (
        "**The derivation slips.** The length 8.41/I is meant to give a unit's weighted sum a "
        "standard deviation of 1.45. The length that does so is 1.45·√6, whatever I is."
    ): ["paper-norm", "corrected-norm"],
    (
        "**The experiments never call `zero_grad`.** With that mended, the rule's big win on the "
        "paper's first task all but vanishes, and its tie on the second becomes a win."
    ): ["first-task", "second-task", "second-task-zeroed"],
}
_SURPRISE = " (The last run did not bear this out.)"
_HEADLINES = [
    "xavier-sigmoid",
    "paper-norm",
    "data-norm",
    "density",
    "planes-cut-cube",
    "uniform-planes",
    "first-task",
    "data-better",
    "second-task",
    "more-even",
    "no-vanishing",
    "corrected-norm",
    "second-task-zeroed",
    "paper-deep",
    "paper-deep-standardised",
    "paper-several",
    "aligned-tuned",
]
# A reader's case, what to use, and the claims that support it. The first gives the figure.
_ADVICE = [
    ("A few layers", "The plain call", ["aligned-tuned", "aligned-usual-rate"]),
    ("Many layers", "The plain call", ["aligned-deep"]),
    (
        "Targets in their own units",
        "The plain call; standardise them too if they are tiny",
        ["aligned-own-targets"],
    ),
    ("Inputs in their own units", "Standardise them, then the plain call", ["aligned-own-inputs"]),
    ("A noisy table", "The plain call; expect little from any start", ["aligned-tables"]),
    (
        "A few hundred rows without noise",
        "`fit`, which also trains. Try a Gaussian process too: on few rows we cannot tell "
        "them apart, and on a wave it does better",
        ["fitted-formulas", "fitted-waves", "fitted-few-rows"],
    ),
]
_GENERATED_PART = re.compile(r"<!-- ([\w-]+) -->.*?<!-- /\1 -->", re.DOTALL)


def findings(published: Published) -> str:
    claims = _by_id(published)
    return "\n".join(
        f"{place}. {finding}{_doubt(claims[name] for name in names)}"
        for place, (finding, names) in enumerate(_FINDINGS.items(), 1)
    )


def headlines(published: Published) -> str:
    """Return the author's claims and then ours, each with a link to its notebook."""
    links = {
        claim.id: f"([Notebook {number}]({_notebook(number).name}))"
        for number, claims in published.items()
        for claim in claims
    }
    claims = _by_id(published)
    return _apart((claims[name] for name in _HEADLINES), "### {}", links)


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
        f"[notebook {number}](../notebooks/{_notebook(number).name}).\n\n"
        + _apart(claims, "**{}**", {})
        for number, claims in published.items()
    )


def contents() -> str:
    """Return a link to each notebook after the overview, for the overview."""
    numbers = sorted(path.name[:2] for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))[1:]
    return "\n".join(f"- [{_title(number)}]({_notebook(number).name})" for number in numbers)


def refreshed(page: str, published: Published) -> str:
    """Return the page with each part between <!-- name --> and <!-- /name --> written anew.

    A claim's id stands for its figure, in Chinese.
    """
    writers = {"findings": findings, "advice": advice, "verdicts": verdicts}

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


def _apart(claims: Iterable[Claim], heading: str, links: dict[str, str]) -> str:
    groups: dict[str, list[str]] = {"What the authors say": [], "What we add": []}
    theirs, ours = groups.values()
    for claim in claims:
        place = "" if claim.where == OURS else f" ({claim.where})"
        line = f"- *{claim.statement}*{place} {claim.judged} {links.get(claim.id, '')}"
        (ours if claim.where == OURS else theirs).append(line.rstrip())
    return "\n\n".join(
        heading.format(title) + "\n\n" + "\n".join(lines)
        for title, lines in groups.items()
        if lines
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
