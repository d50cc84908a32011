"""The catalogue. I, J and K count inputs, units and outputs; n and m are fan-in and fan-out; U is U(−1, 1)."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from ..activations import ACTIVATIONS
from . import corrected, fitted, paper, standard, survey
from .layer import Method, Rule

_PAPER = "《多层感知机的区间随机初始化方法》"
_S_SHAPED = ("sigmoid", "tanh")


def _placing(
    hidden: Rule, output: Rule | None, formula: str, source: str, units: tuple[str, ...] = _S_SHAPED, **needs: Any
) -> Method:
    """A method that is scaled for its activation. Where it gives no output layer, that gets PyTorch's default."""
    formula += "" if output else "; output layer as pytorch"
    needs = {"needs_bias": True, "needs_x": needs.get("needs_y", False)} | needs
    return Method(hidden.__name__, formula, source, hidden, output or standard.pytorch, units, **needs)


def _plain(name: str, rule: Rule, formula: str, source: str) -> Method:
    return Method(name, formula, source, rule, rule)


# fmt: off
_CATALOGUE = [
    _placing(paper.paper, paper.paper, "w = −(8.41/I)·u, b = −w·P, in every layer",
             f"{_PAPER}, as its appendix computes it", ("sigmoid",)),
    _placing(paper.paper_data, paper.paper_data, "w = 2.1025/(ΣE x² − I/12)·u, b = −w·P, in every layer",
             f"{_PAPER}, as its appendix computes it", ("sigmoid",), needs_x=True),
    _placing(corrected.hyperplane, None, "w = s·√6·u on the unit cube, b = −w·P",
             "The paper's construction, corrected; compare Cyr et al. (2020) and Dudek (2019)", tuple(ACTIVATIONS)),
    _placing(corrected.anchored, None, "b = −w·P for a row P, with w scaled so that each unit's t has RMS s",
             "The paper's pre-analysis, corrected; compare Steinwart (2019)", tuple(ACTIVATIONS), needs_x=True),
    _placing(corrected.critical, corrected.critical, "hyperplane, then w = g·orthogonal and b = −½Σw, g by depth",
             "Ours, after Schoenholz et al. (2017)", tuple(ACTIVATIONS)),
    _placing(fitted.fitted, fitted.fitted_output, "select anchored units, then train them by second-order steps",
             "Ours, after Chen et al. (1991), MacKay (1992) and Transtrum and Sethna (2012)", needs_y=True),
    _placing(survey.nguyen_widrow, None, "on [−1, 1]: ‖w‖ = 4β, b = 4β·U, β = 0.7·J^(1/I)",
             "Nguyen and Widrow (1990), reconstructed"),
    _placing(survey.mittal, None, "on [−1, 1]: ‖w‖ = 0.7a, b = 0.7a·U",
             "Mittal, Singh and Chandra (2020), reconstructed"),
    _placing(survey.halawa, None, "nguyen_widrow, with half the units shared among cells by the targets' deviation",
             "Halawa (2014), reconstructed", needs_y=True),
    _placing(survey.yam, survey.yam_output, "w = (8.72/D)·√(3/I)·U, b = −w·c; v = (15.10/J)·U, d = −½Σv",
             "Yam and Chow (2001), reconstructed"),
    _placing(survey.drago, survey.drago_output, "w, b = R·a₀·U/√(1 + ΣE x²); v, d = 1.3·U/√(1 + 0.3J)",
             "Drago and Ridella (1992), reconstructed", needs_x=True),
    _placing(survey.wessels, survey.wessels_output, "plane j lies 2⁻ʲ from the centre, corners active; v = 1, d = 0",
             "Wessels and Barnard (1992), reconstructed"),
    _placing(survey.wessels_uniform, None, "w = (3a/√I)·U, b = 0",
             "Wessels and Barnard (1992), as transcribed", needs_bias=False),
    _placing(survey.sodhi, survey.sodhi_output, "on [−1, 1]: w, b = (λ/J)(j − 1 + U(0, 1)); v = U/2, d = 0",
             "Sodhi, Chandra and Tanwar (2014), reconstructed"),
    _placing(survey.qiao, survey.qiao_output, "w, b = max(0.5, 4.36/(I(I + 1)·max MI/ΣMI − I + 1))·U; v, d = U",
             "Qiao, Li and Li (2016), as transcribed", needs_y=True),
    _plain("pytorch", standard.pytorch, "w, b = U/√n", "PyTorch 1.13, nn.Linear"),
    _plain("keras", standard.glorot_uniform, "w = U·√(6/(n + m)), b = 0", "Keras in TensorFlow 2.11, Dense"),
    _plain("mxnet", standard.mxnet, "w = 0.07·U, b = 0", "MXNet 1.6, Gluon"),
    _plain("cntk", standard.glorot_uniform, "w = U·√(6/(n + m)), b = 0", "CNTK, layers.Dense"),
    _plain("paddle", standard.glorot_uniform, "w = U·√(6/(n + m)), b = 0", "PaddlePaddle, nn.Linear"),
    _plain("mindspore", standard.mindspore, "w ~ N(0, 0.01²), b = 0", "MindSpore r1.9, nn.Dense"),
    _plain("normal", standard.normal, "w ~ N(0, std²), b = 0", "The histogram note"),
    _plain("lecun", standard.lecun, "w ~ N(0, 1/n), b = 0", "LeCun et al. (1998); the note calls it Xavier"),
    _plain("xavier", standard.xavier, "w ~ N(0, 2/(n + m)), b = 0", "Glorot and Bengio (2010)"),
    _plain("he", standard.he, "w ~ N(0, 2/n), b = 0", "He et al. (2015)"),
]
# fmt: on

#: A read-only map from each method's name to its description.
METHODS: Mapping[str, Method] = MappingProxyType({method.name: method for method in _CATALOGUE})
