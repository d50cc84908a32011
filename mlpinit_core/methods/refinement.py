"""The second stage of `fitted`, which is training: Levenberg–Marquardt under a prior that the evidence tunes.

The model is y = H(w)·v + noise, with H = sigmoid(x·w) − ½ and a constant column. A hidden weight from input i has
prior variance `inner[i]`, and an output weight `outer`. For any w the best v is a ridge regression, so only w is
searched for. Arrays are x [rows, inputs + 1], y [rows, outputs], w [inputs + 1, units] and v [units + 1, outputs].
"""

from dataclasses import dataclass

import torch
from torch import Tensor

P=dict(rounds=10,steps=4,floor=1e-11,outer=.1,opow=.5,free=1.5,damp=3.,jit=1e-14,shrink=1.,target=.4,form=None,const=3.)
_WORK = 1.5e10  # multiplications allowed in one step
_LARGEST = 3000  # side of the largest matrix to factorise


@dataclass(frozen=True)
class Prior:
    noise: float
    inner: Tensor

    @property
    def outer(self) -> float:
        # Clean data earns large output weights. Learning this variance by evidence runs away.
        return P['outer'] / self.noise**P['opow']


class Fit:
    """The best output layer for the hidden weights w, and its cost: minus twice the log posterior."""

    def __init__(self, x: Tensor, y: Tensor, w: Tensor, prior: Prior) -> None:
        self.w, self.h = w, x.new_full((len(x), w.shape[1] + 1), P['const'])
        self.centred = torch.sub(torch.sigmoid_(x @ w), 0.5, out=self.h[:, :-1])
        self.factor = _cholesky(self.h.T @ self.h, prior.noise / prior.outer)
        self.v = self.ridge(y)
        self.squares = float((y - self.h @ self.v).square().sum())
        penalty = self.v.square().sum() / prior.outer + (w.square() / prior.inner).sum()
        self.cost = self.squares / prior.noise + float(penalty)

    def ridge(self, y: Tensor) -> Tensor:
        return _solve(self.factor, self.h.T @ y)

    @property
    def slope(self) -> Tensor:
        return 0.25 - self.centred.square()


class ByRows:
    """The linearised problem as a Gaussian process: one equation for each row and output, however many weights."""

    def __init__(self, x: Tensor, fit: Fit, prior: Prior, trust: float) -> None:
        outputs = fit.v.shape[1]
        self.x, self.inner = x.repeat(outputs, 1), trust * prior.inner
        self.slopes = (fit.v[:-1].T[:, None] * fit.slope).flatten(0, 1)
        self.overlap = self.slopes @ self.slopes.T
        kernel = ((self.x * self.inner.T) @ self.x.T).mul_(self.overlap)
        for k in range(0, len(kernel), len(x)):
            kernel[k : k + len(x), k : k + len(x)].addmm_(fit.h, fit.h.T, alpha=prior.outer)
        self.factor, self.noise = _cholesky(kernel, prior.noise), prior.noise

    def solve(self, targets: Tensor) -> Tensor:
        return self.inner * ((self.x * _solve(self.factor, targets.T.reshape(-1, 1))).T @ self.slopes)

    def determined(self) -> tuple[Tensor, float]:
        inverse = torch.cholesky_inverse(self.factor)
        free = self.noise * float(inverse.trace())
        return self.inner * ((inverse.mul_(self.overlap) @ self.x) * self.x).sum(0)[:, None], free


class ByWeights:
    """The same problem with one equation for each hidden weight, however many rows and outputs."""

    def __init__(self, x: Tensor, fit: Fit, prior: Prior, trust: float) -> None:
        self.fit, self.noise, self.scale, self.equations = fit, prior.noise, (trust * prior.inner).sqrt(), len(x) * fit.v.shape[1]
        features = ((x * self.scale.T)[:, :, None] * fit.slope[:, None]).flatten(1)
        # Remove what the output layer can absorb.
        absorbed = fit.ridge(features)
        self.features = features.addmm_(fit.h, absorbed, alpha=-1)
        self.v = fit.v[:-1].repeat(x.shape[1], 1)
        self.penalty = prior.noise / prior.outer
        gram = (features.T @ features).addmm_(absorbed.T, absorbed, alpha=self.penalty)
        self.factor = _cholesky(gram.mul_(self.v @ self.v.T), prior.noise)

    def solve(self, targets: Tensor) -> Tensor:
        pull = ((self.features.T @ targets) * self.v).sum(1, keepdim=True)
        return self.scale * _solve(self.factor, pull).view_as(self.fit.w)

    def determined(self) -> tuple[Tensor, float]:
        hidden = (1 - self.noise * torch.cholesky_inverse(self.factor).diagonal()).view_as(self.fit.w).sum(1, keepdim=True)
        output = len(self.fit.v) - self.penalty * torch.cholesky_inverse(self.fit.factor).trace()
        return hidden, self.equations - float(hidden.sum() + self.v.shape[1] * output)


def _work(rows, outputs, inputs, units):
    weights, equations = inputs * units, rows * outputs
    by_rows = equations**2 * (2 * units + inputs + equations / 3) if equations <= _LARGEST else 1e99
    by_weights = weights**2 * (rows + units + weights / 3) + 3 * rows * weights * units if weights <= _LARGEST else 1e99
    return {ByRows: by_rows, ByWeights: by_weights}


def affordable_rows(rows, outputs, inputs, units):
    while rows and min(_work(rows, outputs, inputs, units).values()) + 4 * rows * units**2 + units**3 > _WORK:
        rows = int(0.9 * rows)
    return rows


def refine(all_x, all_y, w, noise, rows):
    x, y = all_x[:rows], all_y[:rows]
    work = _work(*y.shape, *w.shape)
    form = P['form'] or min(work, key=work.get)
    prior, damping = Prior(min(max(noise, P['floor']), 1), w.square().mean(1, keepdim=True)), P['damp']
    for _ in range(P['rounds']):
        fit = Fit(x, y, w, prior)
        for _ in range(P['steps']):
            trust = 1 / (1 + damping)
            linear, slope, v = form(x, fit, prior, trust), fit.slope, fit.v[:-1]
            step = linear.solve(y + trust * (slope * (x @ fit.w)) @ v) - trust * fit.w
            dt = x @ step
            dh = slope * dt
            dv = (fit.ridge(y - dh @ v) - fit.v)[:-1]
            bend = linear.solve(dh @ dv - (fit.centred * dh * dt) @ v)
            trials = {t: Fit(x, y, fit.w + t * step - t * t * bend, prior) for t in (0.125, 0.25, 0.5, 1)}
            t = min(trials, key=lambda t: trials[t].cost)
            if trials[t].cost < fit.cost:
                fit, damping = trials[t], damping * (P['target'] / t) ** 1.5
            else:
                damping = 10 * damping + 0.1
        w = fit.w
        used, free = form(x, fit, prior, 1).determined()
        used = used.clamp(min=0)
        share = min(1, max(free / y.numel(), 1e-3))
        squares = w.square().sum(1, keepdim=True)
        typical = squares[:-1].sum() / used[:-1].sum().clamp(min=1e-12)
        prior = Prior(min(max(fit.squares / y.numel() / share**P['free'], P['floor']), 1), (squares + P['shrink']*typical) / (used + P['shrink']))
    v = Fit(all_x, all_y, w, prior).v
    return w, torch.cat([v[:-1], P['const'] * v[-1:] - v[:-1].sum(0) / 2])


def _cholesky(gram: Tensor, ridge: float) -> Tensor:
    gram.diagonal().add_(max(ridge, P['jit'] * float(gram.trace())))
    return torch.linalg.cholesky(gram.T)


def _solve(factor: Tensor, right: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)
