"""`METHODS`: every method by name, with its rules, its formula and its source.

I, J and K count inputs, units and outputs; n and m are fan-in and fan-out; U is U(−1, 1).
"""

import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from torch import Generator

from . import baselines, rules, survey
from ._model.calling import Method
from ._model.facts import Layer
from ._model.planning import Plan
from ._steps.levelling import level
from ._steps.plain_call import align, aligned_output
from .baselines import lecun, pytorch
from .critical import critical
from .rules import Draw

_NEAR_POLE = 0.1  # `paper_data`'s denominator, over its constant term
_GLOROT = "w = U·√(6/(n + m)), b = 0"
_PAPER = "《多层感知机的区间随机初始化方法》, as its appendix computes it"

# What a kind of method has rules for.
_THE_PAPERS: dict[str, Any] = {"activations": ("sigmoid",), "needs_bias": True}
_SURVEYED: dict[str, Any] = {"activations": ("sigmoid", "tanh"), "needs_bias": True}
_ANY: dict[str, Any] = {"activations": ("sigmoid", "tanh", "relu"), "any_activation": True}
_OURS: dict[str, Any] = _ANY | {"needs_bias": True}


def _near_pole(layer: Layer, draw: Draw) -> str | None:
    norm = float(draw.weight[0].norm())
    if norm < rules.DEVIATION**2 / (_NEAR_POLE * layer.inputs / 12):
        return None
    note = f"the inputs are near the pole of 'paper_data', so the weights have norm {norm:.3g}."
    warnings.warn(f"Layer {layer.name}: {note} Try 'anchored'.", RuntimeWarning, stacklevel=1)
    return note


def _without_sines(layer: Layer, draw: Draw) -> str | None:
    note = "'siren' is meant for sine units, and these are not."
    return note if layer.is_first and not layer.sine else None


def _fit(plan: Plan, generator: Generator, refine: bool = True, progress: bool = False) -> Any:
    from mlpinit_lab.fitting import fit_layers  # it trains, so it is in the lab

    return fit_layers(plan, generator, refine=refine, progress=progress)


# After its name, formula and source, a method has the rule for layers with an activation, and then
# any other rule for the rest.
#: A read-only map from each method's name to its description.
METHODS: Mapping[str, Method] = MappingProxyType({method.name: method for method in [
    Method("paper", "w = −(8.41/I)·u, b = −w·P, in every layer",
           _PAPER, rules.paper, **_THE_PAPERS),
    Method("paper_data", "w = 2.1025/(ΣE x² − I/12)·u, b = −w·P, in every layer",
           _PAPER, rules.paper_data, _remark=_near_pole, **_THE_PAPERS),
    Method("hyperplane", "w = s·√6·u on the unit cube, b = −w·P; output layer as pytorch",
           "The paper's construction, corrected; compare Cyr et al. (2020) and Dudek (2019)",
           rules.hyperplane, pytorch, **_OURS),
    Method("anchored",
           "b = −w·P for a row P, with w scaled so that each unit's t has RMS s; "
           "output layer as pytorch",
           "The paper's pre-analysis, corrected; compare Steinwart (2019)",
           rules.anchored, pytorch, **_OURS),
    Method("aligned",
           "first layer facing the target; later ones nearly linear; "
           "output at the loss's best constant",
           "Ours, after Radhakrishnan et al. (2022), Chen et al. (1991) and Balduzzi et al. (2017)",
           pytorch, aligned_output, _step=align,  # the step redraws what the rules give
           _reads="x and any y", **_OURS),
    Method("critical", "hyperplane, then w = g·orthogonal and b = −½Σw, g by depth",
           "Ours, after Schoenholz et al. (2017)", critical, _step=level, **_OURS),
    Method("fitted",
           "anchored units, gentle or selected; then train every layer by second-order steps",
           "Ours, after Chen et al. (1991), MacKay (1992) and Transtrum and Sethna (2012)",
           rules.anchored, lecun, _step=_fit, _reads="x and y",
           activations=("sigmoid", "tanh"), any_activation=True),

    Method("nguyen_widrow",
           "on [−1, 1]: ‖w‖ = 4β, b = 4β·U, β = 0.7·J^(1/I); output layer as pytorch",
           "Nguyen and Widrow (1990), reconstructed", survey.nguyen_widrow, pytorch, **_SURVEYED),
    Method("mittal", "on [−1, 1]: ‖w‖ = 0.7a, b = 0.7a·U; output layer as pytorch",
           "Mittal, Singh and Chandra (2020), reconstructed", survey.mittal, pytorch, **_SURVEYED),
    Method("halawa",
           "nguyen_widrow, with half the units shared among cells by the targets' deviation; "
           "output layer as pytorch",
           "Halawa (2014), reconstructed", survey.halawa, pytorch, **_SURVEYED),
    Method("yam", "w = (8.72/D)·√(3/I)·U, b = −w·c; v = (15.10/J)·U, d = −½Σv",
           "Yam and Chow (2001), reconstructed", survey.yam, survey.yam_output, **_SURVEYED),
    Method("drago", "w, b = R·a₀·U/√(1 + ΣE x²); v, d = 1.3·U/√(1 + 0.3J)",
           "Drago and Ridella (1992), reconstructed",
           survey.drago, survey.drago_output, **_SURVEYED),
    Method("wessels", "plane j lies 2⁻ʲ from the centre, corners active; v = 1, d = 0",
           "Wessels and Barnard (1992), reconstructed",
           survey.wessels, survey.wessels_output, **_SURVEYED),
    Method("wessels_uniform", "w = (3a/√I)·U, b = 0; output layer as pytorch",
           "Wessels and Barnard (1992), as transcribed",
           survey.wessels_uniform, pytorch, activations=("sigmoid", "tanh")),
    Method("sodhi", "on [−1, 1]: w, b = (λ/J)(j − 1 + U(0, 1)); v = U/2, d = 0",
           "Sodhi, Chandra and Tanwar (2014), reconstructed",
           survey.sodhi, survey.sodhi_output, **_SURVEYED),
    Method("qiao", "w, b = max(0.5, 4.36/(I(I + 1)·max MI/ΣMI − I + 1))·U; v, d = U",
           "Qiao, Li and Li (2016), as transcribed", survey.qiao, survey.qiao_output, **_SURVEYED),

    Method("pytorch", "w, b = U/√n", "PyTorch 1.13, nn.Linear", pytorch),
    Method("keras", _GLOROT, "Keras in TensorFlow 2.11, Dense", baselines.glorot_uniform),
    Method("mxnet", "w = 0.07·U, b = 0", "MXNet 1.6, Gluon", baselines.mxnet),
    Method("cntk", _GLOROT, "CNTK, layers.Dense", baselines.glorot_uniform),
    Method("paddle", _GLOROT, "PaddlePaddle, nn.Linear", baselines.glorot_uniform),
    Method("mindspore", "w ~ N(0, 0.01²), b = 0", "MindSpore r1.9, nn.Dense", baselines.mindspore),
    Method("normal", "w ~ N(0, std²), b = 0", "The histogram note", baselines.normal),
    Method("lecun", "w ~ N(0, 1/n), b = 0", "LeCun et al. (1998); the note calls it Xavier", lecun),
    Method("xavier", "w ~ N(0, 2/(n + m)), b = 0", "Glorot and Bengio (2010)", baselines.xavier),
    Method("he", "w ~ N(0, 2/n), b = 0", "He et al. (2015)", baselines.he),
    Method("siren",
           "w = U/n in the first layer and U·√(6/n)/ω after it, for units sin(ω·t); b = U/√n",
           "Sitzmann et al. (2020)", baselines.siren, _remark=_without_sines, **_ANY),
]})  # fmt: skip
