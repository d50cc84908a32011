"""Which modules are left as they are, and why."""

from torch import nn
from torch.nn.utils import parametrize

from .layers import named_modules
from .signals import LinearCall
from .wiring import Trace

NOT_CHOSEN = "not in layers="


def skipped_layers(model: nn.Module, trace: Trace, chosen: set[str]) -> dict[str, str]:
    """Return the reason to skip each layer that ran, but must not be written."""
    owners = {
        parameter.data_ptr(): name
        for name, module in named_modules(model).items()
        if name not in chosen
        for parameter in module.parameters(recurse=False)
    }
    reasons = {}
    for name, call in trace.calls.items():
        addresses = [each.data_ptr() for each in call.module.parameters(recurse=False)]
        if name not in chosen:
            reasons[name] = NOT_CHOSEN
        elif not all(parameter.requires_grad for parameter in call.module.parameters()):
            reasons[name] = "frozen"
        elif fault := indirection(call):
            raise ValueError(f"Layer {name!r} {fault}")
        elif tied := [owners[address] for address in addresses if address in owners]:
            reasons[name] = f"tied to {tied[0]}"
        else:
            owners.update(dict.fromkeys(addresses, name))
    return reasons


def indirection(call: LinearCall) -> str | None:
    """Say why the layer would not compute with the weights that a rule wrote, if so."""
    module = call.module
    own = dict(module.named_parameters(recurse=False))
    is_plain = "weight" in own and module.bias is own.get("bias")
    if parametrize.is_parametrized(module) or not is_plain:
        return (
            "is parametrized or pruned. Initialize first, then wrap it; "
            "or leave it out, by naming the others in layers=."
        )
    if not call.direct:
        return (
            f"transforms its weight before use, by a mask or the like ({type(module).__name__}), "
            "so no rule holds for it. Leave it to its own library's initializer, "
            "and name any other layers in layers=."
        )
    return None


def uncalled(model: nn.Module, trace: Trace) -> dict[str, str]:
    """Return the reason why each other module that holds parameters is left alone."""
    return {
        name: _reason(name, module, trace)
        for name, module in named_modules(model).items()
        if name not in trace.calls and list(module.parameters(recurse=False))
    }


def _reason(name: str, module: nn.Module, trace: Trace) -> str:
    if not isinstance(module, nn.Linear) or type(module).forward is not nn.Linear.forward:
        return f"{type(module).__name__}, not a plain Linear"
    if name in trace.borrowed:
        return f"its weight is used by {trace.borrowed[name]}, not by a Linear's call"
    return "never called"
