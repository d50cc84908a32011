"""The second stage of `fitted`, which is training: Levenberg–Marquardt under a prior that the evidence tunes.

After Foresee and Hagan (1997), with the output layer solved exactly at every trial. Arrays are as in `linearised`.
"""

import math
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Generator, Tensor

from .linearised import Fit, Prior, cheapest
from .selection import ridge, select

_ROUNDS, _STEPS, _MEMBERS = 9, 4, 4
_WORK = 1.2e10  # multiplications allowed in one step
_QUIETEST = 1e-13  # the least noise variance; float32 weights cannot hold a closer fit


def affordable_rows(rows: int, outputs: int, inputs: int, units: int) -> int:
    """How many of the rows refinement has time for; 0 if too few to be worth it."""
    fewest = min(rows, 200)
    while rows >= fewest and cheapest(rows, outputs, inputs, units)[1] > _WORK:
        rows = int(0.9 * rows)
    return rows if rows >= fewest else 0


def refine(
    x: Tensor, y: Tensor, w: Tensor, rows: int, generator: Generator
) -> tuple[Tensor, Tensor]:
    """The hidden weights, trained from `w` on the first `rows` rows, and the output layer for all of them.

    If the fit meets real noise and needs few of its units, they are better spent on a committee: small networks,
    selected and trained apart, then averaged, which varies less from sample to sample than one network does.
    """
    rounds, before = _rounds(x[:rows], y[:rows], w), math.inf
    member_parameters = (w.numel() + w.shape[1]) / _MEMBERS
    for n in range(_ROUNDS):
        trained, prior, determined = next(rounds)
        stalled = n <= _ROUNDS // 2 and prior.noise > max(0.7 * before, 1e-4)
        if stalled and determined < member_parameters and w.shape[1] >= 2 * _MEMBERS:
            return _committee(x, y, w.shape[1], rows, generator)
        before = prior.noise
    return trained, Fit(x, y, trained, prior).head()


def _committee(
    x: Tensor, y: Tensor, units: int, rows: int, generator: Generator
) -> tuple[Tensor, Tensor]:
    fits = []
    for k in range(_MEMBERS):
        start = select(x, y, (units + k) // _MEMBERS, generator)
        *_, (member, prior, _) = islice(_rounds(x[:rows], y[:rows], start, caution=1.5), 5)
        fits.append(Fit(x, y, member, prior))
    heads = [fit.head() / _MEMBERS for fit in fits]
    bias = torch.stack([head[-1:] for head in heads]).sum(0)
    return torch.cat([fit.w for fit in fits], 1), torch.cat([*(head[:-1] for head in heads), bias])


def _rounds(
    x: Tensor, y: Tensor, w: Tensor, caution: float = 1
) -> Iterator[tuple[Tensor, Prior, float]]:
    """After each few steps: the weights, the updated prior, and how many parameters the data determine.

    `caution` overstates the noise, which smooths the fit.
    """
    h = torch.sigmoid(x @ w)
    noise = ridge(h - h.mean(0), y - y.mean(0))[1]
    prior, damping = (
        Prior(min(max(noise, _QUIETEST), 1), w.square().mean(1, keepdim=True).clamp(min=1e-12)),
        3.0,
    )
    while True:
        fit = Fit(x, y, w, prior)
        for _ in range(_STEPS):
            fit, damping = _step(x, y, fit, prior, damping)
        w, (prior, determined) = fit.w, _evidence(x, y, fit, prior)
        prior = Prior(caution * prior.noise, prior.inner)
        yield w, prior, determined


def _step(x: Tensor, y: Tensor, fit: Fit, prior: Prior, damping: float) -> tuple[Fit, float]:
    """One damped Gauss–Newton step, bent along the geodesic (Transtrum and Sethna, 2012), with a line search."""
    trust, slope, v = 1 / (1 + damping), fit.slope(), fit.v[:-1]
    linear = cheapest(*y.shape, *fit.w.shape)[0](x, fit, prior, trust)
    # Damping in the prior's metric is the same as a prior `trust` times as wide, centred on (1 − trust)·w.
    step = linear.solve(y + trust * (slope * (x @ fit.w)) @ v) - trust * fit.w
    dt = x @ step
    dh = slope * dt
    dv = (fit.ridge(y - dh @ v) - fit.v)[:-1]
    bend = linear.solve(
        dh @ dv - (fit.centred * dh * dt) @ v
    )  # half the output's second derivative along the step
    trials = {t: Fit(x, y, fit.w + t * step - t * t * bend, prior) for t in (0.125, 0.35, 0.9)}
    better = [t for t in trials if trials[t].cost < fit.cost]
    if not better:
        return fit, 10 * damping + 0.1
    t = min(better, key=lambda t: trials[t].cost)
    return trials[t], damping * (0.45 / t) ** 1.5


def _evidence(x: Tensor, y: Tensor, fit: Fit, prior: Prior) -> tuple[Prior, float]:
    """MacKay's (1992) update: a variance is a sum of squares over the number of values that the data determine."""
    by_input, total = cheapest(*y.shape, *fit.w.shape)[0](x, fit, prior, 1).determined()
    by_input, squares = by_input.clamp(min=0), fit.w.square().sum(1, keepdim=True)
    typical = squares[:-1].sum() / by_input[:-1].sum().clamp(min=1e-12)
    # The rule's power of 1 overfits, since a linearisation undercounts; cross-validation's would be 2.
    noise = fit.squares / y.numel() / min(max(1 - total / y.numel(), 1e-3), 1) ** 1.5
    inner = (squares + typical) / (by_input + 1)
    return Prior(min(max(noise, _QUIETEST), 1), inner.clamp(1e-12, 1e12)), total
