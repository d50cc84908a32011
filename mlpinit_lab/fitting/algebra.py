"""Cholesky factors of matrices that are only just positive."""

import torch
from torch import Tensor
from torch.linalg import LinAlgError, solve_triangular

_JITTERS = [10.0**power for power in range(-15, -6)]  # of the diagonal; float64 loses a smaller one


class Cholesky:
    """The factor of gram + diag(ridge), or of a little more if rounding has swamped the ridge."""

    def __init__(self, gram: Tensor, ridge: Tensor | float) -> None:
        """Factorise the upper triangle of `gram`, whose diagonal is overwritten."""
        diagonal = gram.diagonal().clone()
        for jitter in _JITTERS:
            gram.diagonal().copy_(diagonal + (jitter * diagonal).clamp(min=ridge))
            self.lower, failed = torch.linalg.cholesky_ex(gram.T)
            if not failed and self.lower.diagonal().isfinite().all():
                return
        raise LinAlgError("The matrix is not positive definite, even with a far larger ridge.")

    def whiten(self, columns: Tensor) -> Tensor:
        return solve_triangular(self.lower, columns, upper=False)

    def solve(self, vector: Tensor) -> Tensor:
        return solve_triangular(self.lower.T, self.whiten(vector.view(-1, 1)), upper=True)[:, 0]

    def inverse(self) -> Tensor:
        return torch.cholesky_inverse(self.lower).T

    def log_determinant(self) -> float:
        return 2 * float(self.lower.diagonal().log().sum())


def ridge_solution(features: Tensor, targets: Tensor, penalty: Tensor | float) -> Tensor:
    """Solve a ridge regression, through the smaller of the two Gram matrices."""
    rows, columns = features.shape
    if rows < columns:
        return features.T @ Cholesky(features @ features.T, penalty).solve(targets)
    return Cholesky(features.T @ features, penalty).solve(features.T @ targets)
