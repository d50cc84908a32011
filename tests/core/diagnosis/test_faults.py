"""Each fault names its layer and cause, sound models get none, and the advice is true."""

import pickle

import pytest
import torch
from helpers import Apply, Residual, init, normal_rows, stack
from torch import nn

from mlpinit_core import diagnose, initialize

X, _ = normal_rows()


def changed(model, name, change):
    """The model, after `change` has been applied to each parameter whose name ends so."""
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if key.endswith(name):
                change(parameter)
    return model


def dead_units():
    return changed(stack(4, 32, 32, 1, nn.GELU), "2.bias", lambda bias: bias.sub_(8))


def saturated_output():
    return stack(4, 64, 64, 2, nn.ReLU).append(nn.Tanh())


def dead_output():
    model = stack(4, 32, 1, nn.ReLU).append(nn.ReLU())
    return changed(model, "2.bias", lambda bias: bias.sub_(5))


def softmax_of_one():
    return stack(4, 32, 1, nn.ReLU).append(nn.Softmax(1))


def identical_units():
    return changed(stack(4, 16, 1, nn.Tanh), "weight", lambda weight: weight.fill_(0.3))


def large_outputs():
    return changed(stack(4, 100, 100, 10, nn.ReLU), "weight", torch.Tensor.normal_)


def nan_bias():
    return changed(stack(4, 32, 1, nn.ReLU), "2.bias", lambda bias: bias.fill_(torch.nan))


def chaotic():
    return init(stack(4, *[64] * 20, 1, nn.Tanh), "normal", std=0.3)


def detached():
    return stack(4, 8, 1, lambda: Apply(lambda t: t.tanh().detach()))


FAULTY = [
    (dead_units, X, "dead", "2", "its bias", True),
    (saturated_output, 500 * X, "saturated", "4", "unscaled inputs: standardise", True),
    (dead_output, X, "dead", "2", "its bias", True),
    (softmax_of_one, X, "constant output", "2", "Remove the softmax", False),
    (identical_units, X, "identical units", "0", "cannot part", True),
    (lambda: stack(4, 8, 8, 1, nn.Identity), X, "linear", None, "Add an activation", False),
    (large_outputs, X, "large output", "4", "large outputs", True),
    (nan_bias, X, "not finite", "2", "its bias holds a NaN", True),
    (lambda: stack(4, *[20] * 12, 1, nn.Sigmoid), X, "vanishing gradient", "0", "shrink", True),
    (chaotic, X, "exploding gradient", "0", "magnify", True),
    (detached, X, "no gradient", "0", "detach", False),
]


@pytest.mark.parametrize(("make", "x", "kind", "layer", "cause", "is_curable"), FAULTY)
def test_a_fault_has_its_layer_its_cause_and_a_true_cure(make, x, kind, layer, cause, is_curable):
    model = make()
    found = diagnose(model, x)
    worst = found.faults[0]
    assert (worst.kind, worst.layer) == (kind, layer)
    assert cause in worst.text and worst.text in found.advice
    assert found.cure == ("aligned" if is_curable else None)
    if is_curable:
        assert repr(found.cure) in found.advice
        initialize(model, found.cure, x=x)
        assert diagnose(model, x).faults == ()


def test_the_remedy_for_unscaled_inputs_works():
    assert diagnose(saturated_output(), X).faults == ()


def test_raw_inputs_are_not_blamed_for_a_fault_that_scaling_leaves():
    texts = {fault.kind: fault.text for fault in diagnose(identical_units(), 50 * X).faults}
    assert "unscaled" in texts["saturated"] and "unscaled" not in texts["identical units"]


def policy():
    model = stack(4, 64, 64, 2, nn.Tanh)
    for layer, gain in zip(model[::2], [2**0.5, 2**0.5, 0.01], strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return model


def transformer():
    layers = [nn.TransformerEncoderLayer(32, 4, 128, batch_first=True) for _ in range(4)]
    model = nn.Sequential(*layers)
    for parameter in model.parameters():
        if parameter.ndim == 2:
            nn.init.normal_(parameter, std=0.02)
    return model


def zero_head():
    model = stack(4, 32, 32, 1, nn.ReLU)
    return changed(changed(model, "4.weight", torch.zero_), "4.bias", torch.zero_)


def residual(*ending):
    blocks = [Residual(*stack(16, 16, 16, nn.GELU), *(end() for end in ending)) for _ in range(3)]
    return nn.Sequential(nn.Linear(4, 16), *blocks, nn.Linear(16, 1))


class Scale(nn.Module):
    def __init__(self, start=0.0):
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor(start))

    def forward(self, t):
        return self.alpha * t


class Gaussian(nn.Sequential):
    def forward(self, x):
        return torch.distributions.Normal(super().forward(x), 1.0)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (policy, 0.1 * torch.rand(400, 4) - 0.05),
        (transformer, torch.randn(40, 10, 32)),
        (zero_head, X),
        (lambda: changed(residual(), ".2.weight", torch.zero_), X),
        (lambda: residual(Scale), X),
        (lambda: residual(lambda: Scale(1e-6)), X),
        (lambda: Gaussian(*stack(4, 16, 2, nn.Tanh)), X),
        (lambda: stack(4, 16, 3, nn.ReLU).append(nn.Softmax(1)), X),
        (lambda: nn.Linear(4, 1), X),
    ],
)
def test_a_sound_model_has_no_fault(make, x):
    found = diagnose(make(), x)
    assert found.faults == () and found.cure is None
    assert found.advice.startswith("Nothing looks wrong")


def test_a_zero_head_does_not_hide_a_dead_body():
    model = changed(zero_head(), "2.bias", lambda bias: bias.sub_(8))
    assert diagnose(model, X).faults[0].kind == "dead"


@pytest.mark.parametrize("activation", [nn.SELU, lambda: Apply(lambda t: torch.sin(30 * t))])
def test_selu_and_sine_networks_are_not_told_to_use_he(activation):
    model = init(stack(4, *[32] * 8, 1, activation), "normal")
    assert diagnose(model, X).cure == "aligned"


def test_a_method_that_would_refuse_the_model_is_not_recommended():
    model = nn.Sequential(nn.Linear(4, 32, bias=False), nn.Tanh(), nn.Linear(32, 1))
    assert diagnose(init(model, "normal", std=10), X).cure == "xavier"


def test_no_method_is_recommended_where_none_helps():
    model = changed(stack(4, 8, 8, 1, nn.ReLU), "0.bias", lambda bias: bias.sub_(9))
    model[0].requires_grad_(False)
    found = diagnose(model, X)
    assert found.faults and found.cure is None and "No method" in found.advice


def test_a_weak_signal_that_adam_recovers_from_is_a_note():
    found = diagnose(stack(4, *[32] * 8, 1, nn.ReLU), X)
    assert found.faults == () and "plain SGD" in found.notes[0]


def test_the_plot_shows_the_activations_and_the_gradient_by_layer():
    model = stack(4, 8, 8, 1, nn.Sigmoid)
    found = pickle.loads(pickle.dumps(diagnose(model, X)))
    *histograms, gradients = found.plot().axes
    bars = histograms[1].patches
    expected = model[:4](X).detach().histc(len(bars), 0, 1) / (8 * len(X))
    assert len(histograms) == 3
    assert [float(bar.get_height()) for bar in bars] == pytest.approx(expected.tolist(), abs=1e-3)
    assert list(gradients.lines[0].get_ydata()) == [layer.gradient_ratio for layer in found.layers]


@pytest.mark.parametrize("make", [nan_bias, dead_units, softmax_of_one, zero_head, chaotic])
@pytest.mark.filterwarnings("error")
def test_a_broken_model_can_be_plotted(make):
    figure = diagnose(make(), X).plot()
    figure.draw_without_rendering()
    assert 3 <= len(figure.axes) <= 13


def test_any_output_that_no_row_turns_on_is_a_fault():
    model = stack(4, 16, 4, nn.ReLU).append(nn.ReLU())
    model[2].bias.data = torch.tensor([1.0, -5, -5, -5])
    found = diagnose(model, X)
    assert (found.faults[0].kind, found.faults[0].layer, found.cure) == ("dead", "2", "aligned")
    assert (init(model, found.cure, X)(X) > 0).any(0).all()


def test_with_few_inputs_and_no_targets_the_advice_names_steepness():
    times = torch.linspace(0, 50, 200)[:, None]
    model = stack(1, 32, 32, 1, nn.Tanh)
    assert "steepness=" in diagnose(model, times).advice
    assert "steepness=" not in diagnose(model, times, times.sin()).advice
    assert "steepness=" not in diagnose(stack(4, 32, 1, nn.Tanh), 50 * X).advice
    assert diagnose(init(model, "aligned", times, steepness=8), times).faults == ()
