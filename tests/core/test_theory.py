import mpmath
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from mlpinit_core.theory import sigmoid_density, sigmoid_moments


def reference(mean, std):
    with mpmath.workdps(32):
        cuts = sorted(
            {-20, -6, 0, 6, 20}
            | {float(np.clip((t - mean) / std, -20, 20)) for t in (-80, -8, 0, 8, 80)}
        )
        centre = mpmath.sigmoid(mean)

        def moment(n):
            return mpmath.quad(
                lambda z: (mpmath.sigmoid(mean + std * z) - centre) ** n * mpmath.npdf(z), cuts
            )

        first = moment(1)
        return float(centre + first), float(moment(2) - first**2)


@pytest.mark.parametrize("mean", [-30, -2, 0, 7, 30])
@pytest.mark.parametrize("std", [0.001, 0.3, 4, 30, 500])
def test_moments_match_mpmath(mean, std):
    np.testing.assert_allclose(sigmoid_moments(mean, std), reference(mean, std), rtol=1e-7)


@pytest.mark.parametrize(("mean", "std"), [(0, 1.45), (-30, 0.001), (5, 2), (30, 500)])
def test_density_is_the_normal_law_carried_through_the_sigmoid(mean, std):
    t = np.clip(mean + std * np.linspace(-3, 3, 7), -100, 10)
    expected = stats.norm.pdf(t, mean, std) / (expit(t) * expit(-t))
    np.testing.assert_allclose(sigmoid_density(expit(t), mean, std), expected, rtol=1e-7)


def test_density_is_zero_outside_the_unit_interval():
    assert sigmoid_density([-1, 0, 1, 2], 0, 100).tolist() == [0, 0, 0, 0]


def test_arguments_broadcast():
    means, variances = sigmoid_moments([[0], [1]], [1, 2, 3])
    assert means.shape == (2, 3) and variances[1, 2] == sigmoid_moments(1, 3)[1]


@pytest.mark.parametrize(
    ("mean", "std"), [(0, 0), (0, -1), (0, np.nan), (np.nan, 1), (0, np.inf), (0, [1, 0])]
)
def test_bad_parameters_are_refused(mean, std):
    with pytest.raises(ValueError, match="must be"):
        sigmoid_moments(mean, std)
    with pytest.raises(ValueError, match="must be"):
        sigmoid_density(0.5, mean, std)


def test_nan_output_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        sigmoid_density([0.5, np.nan], 0, 1)
