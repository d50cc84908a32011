"""Every method, by name. Symbols are as in `methods`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from . import fitting
from .activations import ACTIVATIONS
from .methods import corrected, critical, fitted, levelling, paper, standard, survey
from .methods.layer import Rule
from .methods.method import Method

_PAPER = "《多层感知机的区间随机初始化方法》, as its appendix computes it"
_SIGMOID_ONLY = ("sigmoid",)
_S_SHAPED = ("sigmoid", "tanh")
_ANY: dict[str, Any] = {"activations": tuple(ACTIVATIONS), "any_activation": True}


def _placing(
    hidden: Rule, formula: str, source: str, *, output: Rule | None = None, **facts: Any
) -> Method:
    """A method that is scaled for its activation. Without an output rule it takes PyTorch's."""
    formula += "" if output else "; output layer as pytorch"
    usual = {"activations": _S_SHAPED, "needs_bias": True, "needs_x": facts.get("needs_y", False)}
    return Method(
        hidden.__name__, formula, source, hidden, output or standard.pytorch, **(usual | facts)
    )


def _plain(name: str, rule: Rule, formula: str, source: str) -> Method:
    """One rule for every layer, whatever the activation."""
    return Method(name, formula, source, rule, rule)


_THE_PAPERS = [
    _placing(
        paper.paper,
        "w = −(8.41/I)·u, b = −w·P, in every layer",
        _PAPER,
        output=paper.paper,
        activations=_SIGMOID_ONLY,
    ),
    _placing(
        paper.paper_data,
        "w = 2.1025/(ΣE x² − I/12)·u, b = −w·P, in every layer",
        _PAPER,
        output=paper.paper_data,
        activations=_SIGMOID_ONLY,
        needs_x=True,
    ),
]
_OURS = [
    _placing(
        corrected.hyperplane,
        "w = s·√6·u on the unit cube, b = −w·P",
        "The paper's construction, corrected; compare Cyr et al. (2020) and Dudek (2019)",
        **_ANY,
    ),
    _placing(
        corrected.anchored,
        "b = −w·P for a row P, with w scaled so that each unit's t has RMS s",
        "The paper's pre-analysis, corrected; compare Steinwart (2019)",
        needs_x=True,
        **_ANY,
    ),
    _placing(
        critical.critical,
        "hyperplane, then w = g·orthogonal and b = −½Σw, g by depth",
        "Ours, after Schoenholz et al. (2017)",
        output=critical.critical,
        _step=levelling.level,
        **_ANY,
    ),
    _placing(
        fitted.fitted,
        "anchored units, gentle or selected; then train every layer by second-order steps",
        "Ours, after Chen et al. (1991), MacKay (1992) and Transtrum and Sethna (2012)",
        output=fitted.fitted_output,
        needs_y=True,
        needs_bias=False,
        any_activation=True,
        _check=fitting.check_regression,
        _step=fitting.fit,
    ),
]
_SURVEYED = [
    _placing(
        survey.nguyen_widrow,
        "on [−1, 1]: ‖w‖ = 4β, b = 4β·U, β = 0.7·J^(1/I)",
        "Nguyen and Widrow (1990), reconstructed",
    ),
    _placing(
        survey.mittal,
        "on [−1, 1]: ‖w‖ = 0.7a, b = 0.7a·U",
        "Mittal, Singh and Chandra (2020), reconstructed",
    ),
    _placing(
        survey.halawa,
        "nguyen_widrow, with half the units shared among cells by the targets' deviation",
        "Halawa (2014), reconstructed",
        needs_y=True,
    ),
    _placing(
        survey.yam,
        "w = (8.72/D)·√(3/I)·U, b = −w·c; v = (15.10/J)·U, d = −½Σv",
        "Yam and Chow (2001), reconstructed",
        output=survey.yam_output,
    ),
    _placing(
        survey.drago,
        "w, b = R·a₀·U/√(1 + ΣE x²); v, d = 1.3·U/√(1 + 0.3J)",
        "Drago and Ridella (1992), reconstructed",
        output=survey.drago_output,
        needs_x=True,
    ),
    _placing(
        survey.wessels,
        "plane j lies 2⁻ʲ from the centre, corners active; v = 1, d = 0",
        "Wessels and Barnard (1992), reconstructed",
        output=survey.wessels_output,
    ),
    _placing(
        survey.wessels_uniform,
        "w = (3a/√I)·U, b = 0",
        "Wessels and Barnard (1992), as transcribed",
        needs_bias=False,
    ),
    _placing(
        survey.sodhi,
        "on [−1, 1]: w, b = (λ/J)(j − 1 + U(0, 1)); v = U/2, d = 0",
        "Sodhi, Chandra and Tanwar (2014), reconstructed",
        output=survey.sodhi_output,
    ),
    _placing(
        survey.qiao,
        "w, b = max(0.5, 4.36/(I(I + 1)·max MI/ΣMI − I + 1))·U; v, d = U",
        "Qiao, Li and Li (2016), as transcribed",
        output=survey.qiao_output,
        needs_y=True,
    ),
]
_GLOROT = "w = U·√(6/(n + m)), b = 0"
_STANDARD = [
    _plain("pytorch", standard.pytorch, "w, b = U/√n", "PyTorch 1.13, nn.Linear"),
    _plain("keras", standard.glorot_uniform, _GLOROT, "Keras in TensorFlow 2.11, Dense"),
    _plain("mxnet", standard.mxnet, "w = 0.07·U, b = 0", "MXNet 1.6, Gluon"),
    _plain("cntk", standard.glorot_uniform, _GLOROT, "CNTK, layers.Dense"),
    _plain("paddle", standard.glorot_uniform, _GLOROT, "PaddlePaddle, nn.Linear"),
    _plain("mindspore", standard.mindspore, "w ~ N(0, 0.01²), b = 0", "MindSpore r1.9, nn.Dense"),
    _plain("normal", standard.normal, "w ~ N(0, std²), b = 0", "The histogram note"),
    _plain(
        "lecun",
        standard.lecun,
        "w ~ N(0, 1/n), b = 0",
        "LeCun et al. (1998); the note calls it Xavier",
    ),
    _plain("xavier", standard.xavier, "w ~ N(0, 2/(n + m)), b = 0", "Glorot and Bengio (2010)"),
    _plain("he", standard.he, "w ~ N(0, 2/n), b = 0", "He et al. (2015)"),
]

#: A read-only map from each method's name to its description.
METHODS: Mapping[str, Method] = MappingProxyType(
    {method.name: method for method in [*_THE_PAPERS, *_OURS, *_SURVEYED, *_STANDARD]}
)
