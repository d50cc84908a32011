"""What an interval says of a claim: it holds (True), it fails (False), or it cannot tell (None)."""

from mlpinit_lab.comparison.stats import Estimate

Outcome = bool | None

#: One start beats another only with under this share of its error, so that a tie is no win.
BEATING = 0.95


def below(estimate: Estimate, bound: float) -> Outcome:
    if estimate.high < bound:
        return True
    return False if estimate.low >= bound else None


def above(estimate: Estimate, bound: float) -> Outcome:
    return below(Estimate(-estimate.value, -estimate.high, -estimate.low), -bound)


def beats(ratio: Estimate) -> Outcome:
    """Judge whether the first of two starts is the better, from the ratio of their errors."""
    return below(ratio, BEATING)


def every(*outcomes: Outcome) -> Outcome:
    return False if False in outcomes else None if None in outcomes else True
