"""The answers to notebook 08's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="""
    def leaky_deviation(inputs, slope):
        return (2 / (1 + slope**2) / inputs) ** 0.5
    """,
    wrong="""
    def leaky_deviation(inputs, slope):
        return (2 / (1 + slope) / inputs) ** 0.5
    """,
    why="""
    The positive half keeps ½ of E(t²), and the negative half slope²/2. A slope
    of 0 gives He's rule, and a slope of 1 gives LeCun's.
    """,
)
def check_leaky_deviation(leaky_deviation):
    hint = "What share of E(t²) does the negative half keep? Give a deviation."
    for inputs, slope in [(32, 0.0), (100, 0.5), (10, 1.0)]:
        truth = nn.init.calculate_gain("leaky_relu", slope) / inputs**0.5
        if fault := off(leaky_deviation(inputs, slope), truth, hint):
            return f"For {inputs} inputs and a slope of {slope}, {fault}"


@exercise(
    2,
    right="level_width = 8.41 / 4",
    wrong="level_width = 8.41",
    why="""
    A layer keeps about 8.41/(4I), which is 1 only for a width near 2.
    """,
)
def check_level_width(level_width):
    w = seeded_mlp([2, 32, 32, 1], "paper", seed=0)[2].weight
    hint = "A layer keeps its weights' length times the sigmoid's slope."
    return off(level_width, 32 * w[0].norm().item() / 4, hint, within=0.1)


@exercise(
    3,
    right="""
    def uncentre(model):
        for layer in model[2::2]:
            nn.init.zeros_(layer.bias)
    """,
    wrong="""
    def uncentre(model):
        nn.init.zeros_(model[2].bias)
    """,
    why="""
    The spread falls to under a tenth. The inputs' mean of ½ pushes each unit
    towards a flat end, where it passes less on.
    """,
)
def check_uncentre(uncentre):
    model = seeded_mlp([2, *[32] * 20, 1], "critical", seed=0)
    centred = measure(model, split.train.x)[0][-1]
    uncentre(model)
    if not model[0].bias.any():
        return "The first layer should keep its biases."
    if any(layer.bias.any() for layer in model[2:-1:2]):
        return "Some later layers still have biases. Every second step is one."
    if measure(model, split.train.x)[0][-1] > centred / 10:
        return "The spread should collapse. Did you change the weights too?"
