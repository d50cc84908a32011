"""Judge a fit by its evidence and by leaving rows out, and find the variances that it favours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .budget import gaussian_process
from .network import Network, unflatten
from .posterior import Factors, Fit, Prior

#: Each variance is drawn to its layer's typical one, as if by so many determined weights.
PULL = 0.3
#: The noise is normal out to so many deviations. Beyond, its tails are heavy.
TAIL = 4.0
#: In a fit's score. The evidence has the rest of the say.
MISSES_SHARE = 0.25
#: A float64 kernel resolves no more than float32's rounding.
LEAST_NOISE = torch.finfo(torch.float32).eps ** 2
_TINY = 1e-12  # in the place of a count or a variance of 0


@dataclass(frozen=True)
class Evidence:
    fit: Fit
    neg_log_evidence: float  # twice it, for each target value and up to a constant
    misses: Tensor  # of each value, by the linearised fit to the others
    variances: Tensor  # that the model expects of those misses, if the values are not wild
    next_prior: Prior
    # For each output, two errors that the misses cannot show. See `jumps`.
    misplaced: Tensor | float = 0.0
    overshoot: Tensor | float = 0.0

    @property
    def errors(self) -> Tensor:
        """The mean squared miss of each output's trusted values."""
        weights = self.fit.prior.trust * self.fit.network.rows.weights
        return (weights * self.misses.square()).sum(1) / weights.sum(1)

    @property
    def score(self) -> float:
        """About the logarithm of the error on new rows.

        The evidence is fooled by noise that is not normal, and the misses by their own scatter.
        """
        log_error = float((self.errors + _TINY**2).log().mean())
        smooth = (1 - MISSES_SHARE) * self.neg_log_evidence + MISSES_SHARE * log_error
        floor = torch.as_tensor(self.overshoot, dtype=torch.float64)
        return float(floor.log().logaddexp(floor.new_tensor(smooth)).mean())


def evidence(fit: Fit) -> Evidence:
    """Laplace's approximation about this fit, and MacKay's (1992) updates of the variances."""
    network, prior = fit.network, fit.prior
    jacobian, residuals = network.linearised(fit.weights)
    linear = gaussian_process(jacobian, prior)
    neg_log_evidence = fit.cost + linear.log_determinant() / residuals.numel()
    misses, variances = linear.left_out(residuals, centre=-fit.weights)

    # The noise is a sum of squares over the degrees of freedom that the fit leaves.
    squares = prior.trust * residuals.square() / prior.total_noise
    freedom = prior.trust * prior.total_noise / variances
    noise = prior.noise * (squares.sum(1) / freedom.sum(1).clamp(min=1))[:, None]
    noise = noise.clamp(max(torch.finfo(network.dtype).eps ** 2, LEAST_NOISE), 1)

    matrices = unflatten(fit.weights, network.shapes)
    rule = evidence_rule if network.hidden else _by_output
    tuned = [rule(matrices[i], each, linear.determined(i)) for i, each in enumerate(fit.tuned)]
    variances = (variances - prior.wild).clamp(min=prior.noise / network.rows.weights)
    next_prior = Prior.of(network, tuned, noise, wild_noise(network, misses, variances))
    return Evidence(fit, neg_log_evidence, misses, variances, next_prior)


def misses_on(found: Evidence, network: Network) -> tuple[Tensor, Tensor]:
    """The misses and their variances, for the fit's own rows and for these further ones."""
    new = network.residuals(found.fit.weights)[:, found.misses.shape[1] :]
    typical = found.variances.mean(1, keepdim=True).expand_as(new)
    return torch.cat([found.misses, new], 1), torch.cat([found.variances, typical], 1)


def wild_noise(network: Network, misses: Tensor, variances: Tensor) -> Tensor:
    """The further noise that would bring each miss back to `TAIL` deviations.

    So the further off a value is, the less it pulls. Where the model is unsure, as near a sharp
    peak, the variance is large, and a large miss is not wild.
    """
    excess = misses.square() / TAIL**2 - spread(misses, variances)
    return network.where_suspect(excess.clamp(min=0))


def spread(misses: Tensor, variances: Tensor) -> Tensor:
    """The variance by which a miss is judged. A miss that the model expects is never wild."""
    return robust_scale(misses, variances).clamp(min=1) * variances


def robust_scale(misses: Tensor, variances: Tensor) -> Tensor:
    """What makes each output's variances match its misses, once clipped (Huber's proposal 2)."""
    squares = (misses.square() / variances).sort().values
    larger = torch.arange(squares.shape[1]).flip(0)
    # Each count of clipped values gives a scale, and the right count gives the least.
    room = squares.shape[1] - TAIL**2 * larger
    scales = torch.where(room > 0, squares.cumsum(1) / room, torch.inf)
    return scales.amin(1, keepdim=True)


def evidence_rule(weights: Tensor, factors: Factors, determined: list[Tensor]) -> Factors:
    """A variance is a sum of squares over the number of weights in it that the data determine.

    An input or a unit that does nothing so gets a variance near 0, and drops out.
    """
    squares = weights.square()
    counts = [count.clamp(min=0) for count in determined]
    if len(factors) == 1:
        by_input = _by_input(squares.sum(1, keepdim=True), counts[0].sum(1, keepdim=True))
        return (_pulled(squares, counts[0], by_input),)
    by_input = _by_input((squares / factors[1]).sum(1, keepdim=True), counts[0])
    unit_squares = (squares / by_input).sum(0, keepdim=True)
    typical = _typical(unit_squares, counts[1])
    # The inputs' factor carries the layer's scale. The units' says only how they share it.
    return by_input, _pulled(unit_squares, counts[1], typical) / typical


def _by_output(weights: Tensor, factors: Factors, determined: list[Tensor]) -> Factors:
    squares = weights.square().sum(0, keepdim=True)
    return factors[0], _pulled(squares, determined[1].clamp(min=0), factors[1])


def _by_input(squares: Tensor, counts: Tensor) -> Tensor:
    return _pulled(squares, counts, _typical(squares[:-1], counts[:-1]))  # a bias is not typical


def _typical(squares: Tensor, counts: Tensor) -> Tensor:
    return (squares.sum() / (counts.sum() + _TINY)).clamp(_TINY, 1 / _TINY)


def _pulled(squares: Tensor, counts: Tensor, typical: Tensor) -> Tensor:
    return (squares + PULL * typical) / (counts + PULL)
