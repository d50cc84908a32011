"""Each plot is given known data, and what its axes hold is read back."""

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from companion import plots
from companion.notebook.pictures import read_back


def points(figure, series, panel=0):
    drawn = read_back(figure).query("series == @series and panel == @panel")
    return drawn[["x", "y"]].to_numpy().T


def test_reading_back_gives_lines_in_their_order():
    figure, axis = plots.panel()
    axis.plot([3, 1, 2], [30, 10, 20], label="mine")
    assert points(figure, "mine").tolist() == [[3, 1, 2], [30, 10, 20]]


@pytest.mark.parametrize(("origin", "at_bottom"), [("lower", 0), ("upper", 5)])
def test_reading_back_sees_an_image_upside_down(origin, at_bottom):
    figure, axis = plots.panel()
    axis.imshow(np.arange(6)[:, None] * np.ones(6), origin=origin, extent=(0, 1, 0, 1))
    assert set(read_back(figure).query("y == 0")["z"]) == {at_bottom}


def test_an_empty_figure_is_refused():
    with pytest.raises(ValueError, match="nothing drawn"):
        read_back(Figure())


def test_a_band_is_the_geometric_mean_inside_its_interval():
    figure, axis = plots.panel()
    plots.bands(axis, {"paper": {1: [1, 100], 2: [4, 9]}})
    assert_allclose(points(figure, "paper"), [[1, 2], [10, 6]])
    x, y = points(figure, "paper, interval")
    reach = 1.5**12.7062  # Student's t for two seeds
    assert_allclose([y[x == 2].min(), y[x == 2].max()], [6 / reach, 6 * reach], rtol=1e-4)


def test_loss_curves_run_forwards_in_their_own_panels():
    falling = np.array([[8.0, 4, 2], [2, 1, 0.5]])
    figure = plots.loss_curves({"a": {"paper": falling}, "b": {"paper": 10 * falling}})
    assert_allclose(points(figure, "paper"), [[1, 2, 3], [4, 2, 1]])
    assert_allclose(points(figure, "paper", panel=1)[1], [40, 20, 10])
    assert [axis.get_title() for axis in figure.axes] == ["a", "b"]


def test_dots_stand_beside_their_labels_in_every_panel():
    groups = {"a": {"paper": [1, 4], "he": [9, 16]}, "b": {"he": [1, 9], "paper": [4, 25]}}
    figure = plots.dot_panels(groups, "error")
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    for panel, method, mean in [(0, "paper", 2), (0, "he", 12), (1, "paper", 10), (1, "he", 3)]:
        assert_allclose(points(figure, method, panel), [[mean], [labels.index(method)]])
    assert points(figure, "he, seeds")[0].tolist() == [9, 16]


def test_a_fit_has_each_output_against_its_own_input():
    x = torch.rand(20, 2)
    figure = plots.fit_panels({"double": lambda x: 2 * x, "square": torch.square}, x, -x)
    for panel, name, column in [(0, "double", 0), (1, "square", 0), (3, "square", 1)]:
        inputs, outputs = points(figure, name, panel)
        assert_allclose(inputs, x[:, column].sort().values)
        assert_allclose(outputs, 2 * inputs if name == "double" else inputs**2, rtol=1e-6)
        assert_allclose(points(figure, "target", panel), [inputs, -inputs])


def test_a_surface_has_its_first_input_across_and_its_second_upwards():
    figure = plots.surfaces({"plane": lambda x: x[:, 0] + 10 * x[:, 1]}, "height")
    drawn = read_back(figure).query("panel == 0")
    assert_allclose(drawn["z"], drawn["x"] + 10 * drawn["y"], atol=1e-5)


def test_a_histogram_has_each_layer_in_its_own_panel():
    layers = {1: torch.tensor([0.1, 0.1, 0.1, 0.9]), 2: torch.tensor([0.9, 7])}
    figure = plots.histograms({"mine": layers}, bins=2)
    assert_allclose(points(figure, "mine"), [[0.25, 0.75], [0.75, 0.25]])
    assert_allclose(points(figure, "mine", panel=1)[1], [0, 0.5])


def test_lines_lie_on_their_hyperplanes_and_misses_are_told_apart():
    weight = torch.tensor([[1.0, 2.0], [1.0, -1.0]])
    bias = torch.tensor([-1.0, 5.0])
    figure = plots.plane_panels({"mine": (weight, bias)})
    for unit, series in enumerate(["cutting", "missing"]):
        assert_allclose(weight[unit].numpy() @ points(figure, series), -float(bias[unit]), 1e-5)
    assert figure.axes[0].get_title() == "mine\n1 of 2 cut the square"


def test_a_unit_rises_along_its_direction():
    figure = plots.one_unit(torch.tensor([0.4, 0.5]), torch.tensor([0.8, 0.6]), {"mine": 4})
    drawn = read_back(figure).dropna()
    t = 4 * (0.8 * (drawn["x"] - 0.4) + 0.6 * (drawn["y"] - 0.5))
    assert_allclose(drawn["z"], 1 / (1 + np.exp(-t)), rtol=1e-5)


def test_curves_and_their_guides_lie_in_their_own_panels():
    groups = {"a": {"paper": ([1, 2], [3, 4])}, "b": {"mine": ([1, 2], [5, 6])}}
    figure = plots.curve_panels(groups, guides={"b": {"aim": ([1, 2], [7, 7])}})
    assert points(figure, "paper").tolist() == [[1, 2], [3, 4]]
    assert points(figure, "mine", panel=1)[1].tolist() == [5, 6]
    assert points(figure, "aim", panel=1)[1].tolist() == [7, 7]
    assert [text.get_text() for text in figure.legends[0].texts] == ["paper", "mine", "aim"]
