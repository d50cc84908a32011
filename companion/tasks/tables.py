"""Measured data that ship with Python packages. Each package is imported only when asked for."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator


def diabetes(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True, scaled=False)
    return _distinct_sample(x, y, rng, rows)


def wine_strength(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    """Return a wine's alcohol, from its twelve other measurements."""
    from sklearn.datasets import load_wine

    table = load_wine().data
    return _distinct_sample(table[:, 1:], table[:, 0], rng, rows)


def tumour_concavity(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    """Return the worst concavity among a tumour's cells, from the ten means over those cells."""
    from sklearn.datasets import load_breast_cancer

    table = load_breast_cancer(as_frame=True).data
    return _distinct_sample(table.filter(like="mean"), table["worst concavity"], rng, rows)


@dataclass(frozen=True)
class Labelled:
    """A scikit-learn table whose target is a class."""

    name: str

    def __call__(self, rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
        from sklearn import datasets

        x, y = getattr(datasets, f"load_{self.name}")(return_X_y=True)
        inputs, labels = _distinct_sample(x, y, rng, rows)
        return inputs, labels.astype(np.int64)


def star98(rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    """Return the share of each school district's pupils above the national median."""
    from statsmodels import datasets

    data = datasets.star98.load_pandas()
    share_above = data.endog["NABOVE"] / data.endog.sum(axis=1)
    return _distinct_sample(data.exog, share_above, rng, rows)


@dataclass(frozen=True)
class Statsmodels:
    """One column of a statsmodels table, from its other numeric columns."""

    name: str
    target: str
    without: tuple[str, ...] = ()

    def __call__(self, rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
        from statsmodels import datasets

        table = getattr(datasets, self.name).load_pandas().data
        table = table.select_dtypes("number").drop(columns=list(self.without)).dropna()
        x = table.drop(columns=self.target).to_numpy()
        y = table[self.target].to_numpy()
        return _distinct_sample(x, y, rng, rows)


def _distinct_sample(x: ndarray, y: ndarray, rng: Generator, rows: int) -> tuple[ndarray, ndarray]:
    """Sample distinct rows, since a duplicate could fall on both sides of a split."""
    distinct = np.unique(np.c_[x, y].astype(float), axis=0)
    sample = rng.permutation(distinct)[:rows]
    return sample[:, :-1], sample[:, -1]
