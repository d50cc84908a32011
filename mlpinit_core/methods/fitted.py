"""`fitted`'s entry. It trains, so the method itself is in `mlpinit_lab`, and loads on first use."""

from torch import Generator

from .._model.planning import Plan
from .layer import Draw, Layer, Start
from .method import Family
from .paper import anchored
from .standard import lecun

family = Family(activations=("sigmoid", "tanh"), any_activation=True, needs_x=True, needs_y=True)


def _check(plan: Plan) -> None:
    from mlpinit_lab.fitting import check_regression

    check_regression(plan)


def _fit(
    plan: Plan, start: Start, generator: Generator, *, refine: bool = True, progress: bool = False
) -> Start:
    from mlpinit_lab.fitting.entry import fit_plan
    from mlpinit_lab.fitting.passes import refine_or_solve, select_and_solve

    stage = refine_or_solve if refine else select_and_solve
    return fit_plan(plan, start, generator, stage, progress=progress)[0]


def fitted_output(layer: Layer, generator: Generator) -> Draw:
    return lecun(layer, generator)


@family.method(
    "anchored units, gentle or selected; then train every layer by second-order steps",
    "Ours, after Chen et al. (1991), MacKay (1992) and Transtrum and Sethna (2012)",
    output=fitted_output,
    check=_check,
    step=_fit,
)
def fitted(layer: Layer, generator: Generator) -> Draw:
    return anchored(layer, generator)
