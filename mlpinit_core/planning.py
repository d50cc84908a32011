"""Decide which layers are set, and as what: the facts that each rule will be given."""

from torch import Tensor, nn
from torch.nn.utils import parametrize

from .activations import ACTIVATIONS
from .graph import Visit
from .methods.layer import Layer, Method
from .tracing import Tracer


def untouchable(model: nn.Module, visits: list[Visit]) -> dict[str, str]:
    """The reason to skip each visited layer that must not be written."""
    others = {
        tensor.data_ptr(): name or "model"
        for name, module in model.named_modules()
        if not isinstance(module, nn.Linear)
        for tensor in module.parameters(recurse=False)
    }
    reasons = {}
    for visit in visits:
        module, own = visit.module, dict(visit.module.named_parameters(recurse=False))
        if not all(parameter.requires_grad for parameter in module.parameters()):
            reasons[visit.name] = "frozen"
        elif parametrize.is_parametrized(module) or "weight" not in own or module.bias is not own.get("bias"):
            raise ValueError(f"Layer {visit.name!r} is parametrized or pruned. Initialize first, then wrap it.")
        elif not visit.direct:
            raise ValueError(f"Layer {visit.name!r} transforms its weight. Initialize it as a plain nn.Linear first.")
        elif owners := [others[tensor.data_ptr()] for tensor in own.values() if tensor.data_ptr() in others]:
            reasons[visit.name] = f"tied to {owners[0]}"
        else:
            others.update({tensor.data_ptr(): visit.name for tensor in own.values()})
    return reasons


def unvisited(model: nn.Module, visited: set[str]) -> dict[str, str]:
    """Every other module that holds parameters."""
    return {
        name or "model": "never called"
        if type(module).forward is nn.Linear.forward
        else f"{type(module).__name__}, not a plain Linear"
        for name, module in model.named_modules()
        if (name or "model") not in visited and list(module.parameters(recurse=False))
    }


def activations(visits: list[Visit], hidden: str | None, last: str | None) -> dict[Visit, str | None]:
    """The activation that each layer is set for. None marks a layer that takes the output rule."""
    chosen, any_found = {}, any(visit.activation for visit in visits if visit.hidden)
    for visit in visits:
        found = visit.activation
        if not visit.hidden:
            chosen[visit] = (last if visit is visits[-1] else None) or (found if found in ACTIVATIONS else None)
        else:
            # Among layers with activations, one without is a block's output layer, and an override passes it by.
            chosen[visit] = (hidden or found) if found or not any_found else None
    return chosen


def plan(
    method: Method, visits: list[Visit], chosen: dict[Visit, str | None], skipped: dict[str, str], y: Tensor | None
) -> dict[str, Layer]:
    """The facts of each layer to be set, all but its rows."""
    if method.activations and len(visits) > 1 and not any(chosen.values()):
        raise ValueError(f"No activation was found after layer {visits[0].name!r}. Name it with activation=.")
    depth, head, layers = sum(map(bool, chosen.values())), visits[-1], {}
    body = head.signal.parent
    straight = body is not None and body.calls == 1 and body.module.out_features == head.module.in_features
    for visit in visits:
        if visit.name in skipped:
            continue
        activation, signal = chosen[visit], visit.signal
        if method.activations and activation and activation not in method.activations:
            raise ValueError(
                f"Layer {visit.name!r} is followed by {activation!r}, but {method.name!r} has a rule only for "
                f"{', '.join(method.activations)}. Pass activation= to treat it as one of those, or use 'he'."
            )
        # An override also says what the next layer receives, unless a normalisation comes between.
        source = chosen[signal.parent] if signal.parent else signal.source
        layers[visit.name] = Layer(
            name=visit.name,
            fan_in=visit.module.in_features,
            fan_out=visit.module.out_features,
            activation=activation,
            source=source if source == "norm" or source in ACTIVATIONS else None,
            depth=depth,
            outputs=head.module.out_features,
            feeds_output=straight and head.signal.parent is visit and activation == visit.activation,
            targets=y,
        )
    return layers


def check_regression(tracer: Tracer, chosen: dict[Visit, str | None], skipped: dict[str, str], y: Tensor) -> None:
    """Refuse a model or targets that `fitted`'s least squares would fit wrongly."""
    head, result, values = [*chosen][-1], tracer.result, y.unique()
    if values.tolist() == [0, 1] or (not y.is_floating_point() and 1 < len(values) <= 20):
        fault = "y looks like class labels (if it is a quantity, convert it to float)"
    elif (
        head not in result.awaiting
        or not isinstance(tracer.output, Tensor)
        or result.parent is not head
        or chosen[head]
        or head.calls > 1
    ):
        fault = f"the model's output is not that of its last layer, {head.name!r}"
    elif tracer.output.squeeze().shape != y.squeeze().shape:
        fault = f"y has shape {tuple(y.shape)} and the model's output {tuple(tracer.output.shape)}"
    elif head.name in skipped:
        fault = f"the last layer, {head.name!r}, is {skipped[head.name]}"
    else:
        return
    raise ValueError(f"'fitted' solves a regression, but {fault}. Use 'anchored'.")
