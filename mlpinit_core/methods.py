"""`METHODS`: every method by name, with its formula, its source and its rules.

I, J and K count inputs, units and outputs; n and m are fan-in and fan-out; U is U(−1, 1).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from torch import Generator

from . import baselines, rules, survey
from ._layers.draft import Draft
from ._layers.facts import FACTS, OPTIONAL, REQUIRED, parameters
from ._network_steps.aligned import align_network, usual_output
from ._network_steps.critical import level_gradient
from .activations import Activation
from .baselines import lecun, pytorch
from .critical import critical
from .rules import Rule

# What each kind of method has rules for, as values for the last fields of `Method`.
_THE_PAPERS: dict[str, Any] = {"activations": ("sigmoid",), "needs_bias": True}
_SURVEYED: dict[str, Any] = {"activations": ("sigmoid", "tanh"), "needs_bias": True}
_ANY: dict[str, Any] = {"activations": ("sigmoid", "tanh", "relu"), "any_activation": True}
_OURS: dict[str, Any] = _ANY | {"needs_bias": True}


@dataclass(frozen=True)
class Method:
    """One way to initialize, and what it needs.

    >>> from mlpinit_core import METHODS
    >>> method = METHODS["mittal"]
    >>> method.activations, method.needs_x, method.options
    (('sigmoid', 'tanh'), False, {'a': 4.0})
    """

    name: str  #: The name by which `initialize` and `compare` take the method.
    formula: str  #: The rule in one line, in the symbols of the manual's page on methods.
    source: str  #: The paper or the framework that the rule comes from.
    rule: Rule = field(repr=False)  #: Draws one layer, as those of `rules.py` do.
    #: Draws the layers that have no activation. By default `rule` draws those too.
    output_rule: Rule | None = field(default=None, repr=False)
    #: Gets the `Draft` once the rules have drawn every layer, and may replace any of its draws.
    network_step: Callable[..., object] | None = field(default=None, repr=False)
    #: That step's need of "x" and "y": `REQUIRED` or `OPTIONAL`. A rule's parameters say its own.
    step_reads: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    is_callers: bool = field(default=False, repr=False)  #: Whether the rule is the caller's own.
    #: The names, among "sigmoid", "tanh" and "relu", of the activations that it has a rule for.
    #: The tuple is empty if the method ignores the activation.
    activations: tuple[str, ...] = ()
    needs_bias: bool = False  #: Whether it places units by their biases, and so needs them.
    any_activation: bool = False  #: Whether it also has a rule for every other activation.

    @classmethod
    def of(cls, rule: Rule) -> "Method":
        """Make a method of the caller's own rule. Layers without an activation get the default."""
        name = getattr(getattr(rule, "func", rule), "__name__", type(rule).__name__)
        return cls(name, "", "", rule, output_rule=pytorch, is_callers=True, **_OURS)

    def takes(self, activation: Activation) -> bool:
        return self.any_activation or not self.activations or activation.name in self.activations

    @property
    def needs_x(self) -> bool:
        """Whether `initialize` must be given the inputs `x`."""
        return self._reads.get("x") is REQUIRED or self.needs_y

    @property
    def needs_y(self) -> bool:
        """Whether `initialize` must be given the targets `y`."""
        return self._reads.get("y") is REQUIRED

    @property
    def reads_y(self) -> bool:
        """Whether `y` is optional: it uses numbers or class labels, but can do without."""
        return "y" in self._reads and self._reads["y"] is OPTIONAL

    @property
    def options(self) -> dict[str, Any]:
        """A dict from each of the method's own keyword arguments to its default."""
        given = ("draft", "generator") if self.network_step else (*FACTS, "generator")
        own = parameters(self.network_step or self.rule)
        return {name: default for name, default in own.items() if name not in given}

    @property
    def _reads(self) -> dict[str, Any]:
        return parameters(self.rule) | dict(self.step_reads)


def _fit(draft: Draft, generator: Generator, refine: bool = True, progress: bool = False) -> None:
    from mlpinit_lab.fitting import fit_layers  # it trains, so it is in the lab

    fit_layers(draft, generator, refine=refine, progress=progress)


_GLOROT = "w = U·√(6/(n + m)), b = 0"
_PAPER = "《多层感知机的区间随机初始化方法》, as its appendix computes it"

#: A read-only map from each method's name to its description.
METHODS: Mapping[str, Method] = MappingProxyType({method.name: method for method in [
    Method("paper", "w = −(8.41/I)·u, b = −w·P, in every layer", _PAPER,
           rule=rules.paper, **_THE_PAPERS),
    Method("paper_data", "w = 2.1025/(ΣE x² − I/12)·u, b = −w·P, in every layer", _PAPER,
           rule=rules.paper_data, **_THE_PAPERS),
    Method("hyperplane", "w = s·√6·u on the unit cube, b = −w·P; output layer as pytorch",
           "The paper's construction, corrected; compare Cyr et al. (2020) and Dudek (2019)",
           rule=rules.hyperplane, output_rule=pytorch, **_OURS),
    Method("anchored",
           "b = −w·P for a row P, with w scaled so that each unit's t has RMS s; "
           "output layer as pytorch",
           "The paper's pre-analysis, corrected; compare Steinwart (2019)",
           rule=rules.anchored, output_rule=pytorch, **_OURS),

    # For these three the rules give only a start, and the network step does the rest.
    Method("aligned",
           "first layer facing the target; later ones nearly linear; "
           "output at the loss's best constant",
           "Ours, after Radhakrishnan et al. (2022), Chen et al. (1991) and Balduzzi et al. (2017)",
           rule=pytorch, output_rule=usual_output, network_step=align_network,
           step_reads={"x": REQUIRED, "y": OPTIONAL}, **_OURS),
    Method("critical", "hyperplane, then w = g·orthogonal and b = −½Σw, g by depth",
           "Ours, after Schoenholz et al. (2017)",
           rule=critical, network_step=level_gradient, **_OURS),
    Method("fitted",
           "anchored units, gentle or selected; then train every layer by second-order steps",
           "Ours, after Chen et al. (1991), MacKay (1992) and Transtrum and Sethna (2012)",
           rule=rules.anchored, output_rule=lecun, network_step=_fit,
           step_reads={"y": REQUIRED}, activations=("sigmoid", "tanh"), any_activation=True),

    Method("nguyen_widrow",
           "on [−1, 1]: ‖w‖ = 4β, b = 4β·U, β = 0.7·J^(1/I); output layer as pytorch",
           "Nguyen and Widrow (1990), reconstructed",
           rule=survey.nguyen_widrow, output_rule=pytorch, **_SURVEYED),
    Method("mittal", "on [−1, 1]: ‖w‖ = 0.7a, b = 0.7a·U; output layer as pytorch",
           "Mittal, Singh and Chandra (2020), reconstructed",
           rule=survey.mittal, output_rule=pytorch, **_SURVEYED),
    Method("halawa",
           "nguyen_widrow, with half the units shared among cells by the targets' deviation; "
           "output layer as pytorch",
           "Halawa (2014), reconstructed", rule=survey.halawa, output_rule=pytorch, **_SURVEYED),
    Method("yam", "w = (8.72/D)·√(3/I)·U, b = −w·c; v = (15.10/J)·U, d = −½Σv",
           "Yam and Chow (2001), reconstructed",
           rule=survey.yam, output_rule=survey.yam_output, **_SURVEYED),
    Method("drago", "w, b = R·a₀·U/√(1 + ΣE x²); v, d = 1.3·U/√(1 + 0.3J)",
           "Drago and Ridella (1992), reconstructed",
           rule=survey.drago, output_rule=survey.drago_output, **_SURVEYED),
    Method("wessels", "plane j lies 2⁻ʲ from the centre, corners active; v = 1, d = 0",
           "Wessels and Barnard (1992), reconstructed",
           rule=survey.wessels, output_rule=survey.wessels_output, **_SURVEYED),
    Method("wessels_uniform", "w = (3a/√I)·U, b = 0; output layer as pytorch",
           "Wessels and Barnard (1992), as transcribed",
           rule=survey.wessels_uniform, output_rule=pytorch, activations=("sigmoid", "tanh")),
    Method("sodhi", "on [−1, 1]: w, b = (λ/J)(j − 1 + U(0, 1)); v = U/2, d = 0",
           "Sodhi, Chandra and Tanwar (2014), reconstructed",
           rule=survey.sodhi, output_rule=survey.sodhi_output, **_SURVEYED),
    Method("qiao", "w, b = max(0.5, 4.36/(I(I + 1)·max MI/ΣMI − I + 1))·U; v, d = U",
           "Qiao, Li and Li (2016), as transcribed",
           rule=survey.qiao, output_rule=survey.qiao_output, **_SURVEYED),

    Method("pytorch", "w, b = U/√n", "PyTorch 1.13, nn.Linear", rule=pytorch),
    Method("keras", _GLOROT, "Keras in TensorFlow 2.11, Dense", rule=baselines.glorot_uniform),
    Method("mxnet", "w = 0.07·U, b = 0", "MXNet 1.6, Gluon", rule=baselines.mxnet),
    Method("cntk", _GLOROT, "CNTK, layers.Dense", rule=baselines.glorot_uniform),
    Method("paddle", _GLOROT, "PaddlePaddle, nn.Linear", rule=baselines.glorot_uniform),
    Method("mindspore", "w ~ N(0, 0.01²), b = 0", "MindSpore r1.9, nn.Dense",
           rule=baselines.mindspore),
    Method("normal", "w ~ N(0, std²), b = 0", "The histogram note", rule=baselines.normal),
    Method("lecun", "w ~ N(0, 1/n), b = 0", "LeCun et al. (1998); the note calls it Xavier",
           rule=lecun),
    Method("xavier", "w ~ N(0, 2/(n + m)), b = 0", "Glorot and Bengio (2010)",
           rule=baselines.xavier),
    Method("he", "w ~ N(0, 2/n), b = 0", "He et al. (2015)", rule=baselines.he),
    Method("siren",
           "w = U/n in the first layer and U·√(6/n)/ω after it, for units sin(ω·t); b = U/√n",
           "Sitzmann et al. (2020)", rule=baselines.siren, **_ANY),
]})  # fmt: skip
