"""The step: damped Gauss–Newton, bent along the geodesic, and shortened at need."""

from contextlib import suppress

import torch
from torch import Tensor
from torch.linalg import LinAlgError

from .budget import gaussian_process
from .network import Jacobian
from .posterior import Fit

SHORTENING = 3.0  # of a step that does not help
PROBE_LENGTH = 0.02  # of the finite difference that measures the curvature


def step(fit: Fit, damping: float) -> tuple[Fit, float]:
    """Take one damped Gauss–Newton step, if any length helps. Return the next damping too."""
    network = fit.network
    jacobian, residuals = network.linearised(fit.weights)

    # Damping is a narrower prior, whose centre lies nearer to the present weights.
    share = 1 / (1 + damping)
    linear = gaussian_process(jacobian, fit.prior.narrowed(share))
    velocity = linear.solve(residuals, centre=-share * fit.weights)

    # Geodesic acceleration: the change of the weights that undoes the outputs' curvature.
    bend = linear.solve(curvature(fit, jacobian, velocity), centre=torch.zeros_like(velocity))

    for length in (1, 1 / SHORTENING, 1 / SHORTENING**2):
        with suppress(LinAlgError):  # so long a step that the outputs overflow
            trial = Fit.of(network, fit.prior, fit.weights + length * velocity - length**2 * bend)
            if trial.cost < fit.cost:
                return trial, damping / (2 * length)
    return fit, damping / (2 * length)


def curvature(fit: Fit, jacobian: Jacobian, velocity: Tensor) -> Tensor:
    """Return half the outputs' second derivative along the velocity."""
    change = fit.residuals - fit.network.residuals(fit.weights + PROBE_LENGTH * velocity)
    return (change.flatten() / PROBE_LENGTH - jacobian.times(velocity)) / PROBE_LENGTH
