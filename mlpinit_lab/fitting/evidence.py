"""Judge a fit by its evidence and by leaving rows out, and find the variances that it favours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .kernel import gaussian_process
from .network import Network, unflatten
from .posterior import Factors, Fit, Prior

#: Each variance is drawn to its layer's typical one, as if by so many determined weights.
PULL = 0.3
#: The noise is normal out to so many deviations. Beyond, its tails are heavy.
TAIL = 4.0
#: In a fit's score. The evidence has the rest of the say.
LOO_SHARE = 0.25
#: A float64 kernel resolves no more than float32's rounding.
LEAST_NOISE = torch.finfo(torch.float32).eps ** 2
_TINY = 1e-12  # in the place of a count or a variance of 0


@dataclass(frozen=True)
class Evidence:
    fit: Fit
    neg_log_evidence: float  # twice it, for each target value and up to a constant
    loo_residuals: Tensor  # of each value, by the linearised fit to the others
    variances: Tensor  # that the model expects of those misses, if the values are no outliers
    next_prior: Prior
    # For each output, two errors that the misses cannot show. See `verdict.jump_errors`.
    misplaced: Tensor | float = 0.0
    overshoot: Tensor | float = 0.0

    @property
    def errors(self) -> Tensor:
        """The mean squared miss of each output's trusted values."""
        weights = self.fit.prior.trust * self.fit.network.rows.weights
        return (weights * self.loo_residuals.square()).sum(1) / weights.sum(1)

    @property
    def score(self) -> float:
        """About the logarithm of the error on new rows.

        The evidence is fooled by noise that is not normal, and the misses by their own scatter.
        """
        log_error = float((self.errors + _TINY**2).log().mean())
        smooth = (1 - LOO_SHARE) * self.neg_log_evidence + LOO_SHARE * log_error
        floor = torch.as_tensor(self.overshoot, dtype=torch.float64)
        return float(floor.log().logaddexp(floor.new_tensor(smooth)).mean())


def evidence(fit: Fit) -> Evidence:
    """Return Laplace's approximation about this fit, with MacKay's (1992) new variances."""
    network, prior = fit.network, fit.prior
    jacobian, residuals = network.linearised(fit.weights)
    linear = gaussian_process(jacobian, prior)
    neg_log_evidence = fit.cost + linear.log_determinant() / residuals.numel()
    loo_residuals, variances = linear.left_out(residuals, centre=-fit.weights)

    # The noise is a sum of squares over the degrees of freedom that the fit leaves.
    squares = prior.trust * residuals.square() / prior.total_noise
    freedom = prior.trust * prior.total_noise / variances
    noise = prior.noise * (squares.sum(1) / freedom.sum(1).clamp(min=1))[:, None]
    noise = noise.clamp(max(torch.finfo(network.dtype).eps ** 2, LEAST_NOISE), 1)

    matrices = unflatten(fit.weights, network.shapes)
    rule = ard_update if network.hidden else _by_output
    tuned = [rule(matrices[i], each, linear.determined(i)) for i, each in enumerate(fit.tuned)]
    variances = (variances - prior.outlier_variance).clamp(min=prior.noise / network.rows.weights)
    next_prior = Prior.of(
        network, tuned, noise, outlier_variances(network, loo_residuals, variances)
    )
    return Evidence(fit, neg_log_evidence, loo_residuals, variances, next_prior)


def shares(fits: list[Evidence]) -> Tensor:
    """Weight each fit by the inverse square of the error that its score foretells.

    The misses alone would not do: those of a fit that has learned the noise look as good as any.
    """
    scores = torch.tensor([each.score for each in fits], dtype=torch.float64)
    return (-2 * scores).softmax(0).view(-1, 1, 1)


def loo_residuals_on(found: Evidence, network: Network) -> tuple[Tensor, Tensor]:
    """Return the leave-one-out residuals and their variances, with further rows' added."""
    new = network.residuals(found.fit.weights)[:, found.loo_residuals.shape[1] :]
    typical = found.variances.mean(1, keepdim=True).expand_as(new)
    return torch.cat([found.loo_residuals, new], 1), torch.cat([found.variances, typical], 1)


def outlier_variances(network: Network, loo_residuals: Tensor, variances: Tensor) -> Tensor:
    """Return the further noise that brings each residual back to `TAIL` deviations.

    So the further off a value is, the less it pulls. Where the model is unsure, as near a sharp
    peak, the variance is large, and a large miss is no outlier.
    """
    excess = loo_residuals.square() / TAIL**2 - spread(loo_residuals, variances)
    return network.where_suspect(excess.clamp(min=0))


def spread(loo_residuals: Tensor, variances: Tensor) -> Tensor:
    """Return the variance by which a residual is judged, never less than the model expects."""
    return robust_scale(loo_residuals, variances).clamp(min=1) * variances


def robust_scale(loo_residuals: Tensor, variances: Tensor) -> Tensor:
    """Return the factor that makes the variances match the residuals (Huber's proposal 2)."""
    squares = (loo_residuals.square() / variances).sort().values
    larger = torch.arange(squares.shape[1]).flip(0)
    # Each count of clipped values gives a scale, and the right count gives the least.
    room = squares.shape[1] - TAIL**2 * larger
    scales = torch.where(room > 0, squares.cumsum(1) / room, torch.inf)
    return scales.amin(1, keepdim=True)


def ard_update(weights: Tensor, factors: Factors, determined: list[Tensor]) -> Factors:
    """Update the prior's variances by automatic relevance determination (ARD).

    A variance is a sum of squares over the number of weights in it that the data determine.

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
