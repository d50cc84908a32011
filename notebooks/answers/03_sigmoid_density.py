"""The answers to notebook 03's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="narrow_variance = (0.1 / 4) ** 2",
    wrong="narrow_variance = 0.1**2 / 4",
    why="""
    The slope is ¼, so the deviation of h is σ/4, and its variance is 0.000625.
    """,
)
def check_narrow_variance(narrow_variance):
    hint = "The slope multiplies the deviation, and a variance is its square."
    return off(narrow_variance, moments(0, 0.1)[1], hint)


@exercise(
    2,
    right="wide_variance = 1 / 4",
    wrong="wide_variance = 1 / 12",
    why="""
    The output becomes a fair coin between 0 and 1, whose variance is ¼.
    """,
)
def check_wide_variance(wide_variance):
    hint = "Where do the outputs lie when nearly every input is huge?"
    return off(wide_variance, moments(0, 500)[1], hint)


@exercise(
    3,
    right="""
    def target_deviation(slope):
        edge = brentq(lambda t: slope(t) - slope(0) / 20, 0, 10)
        return edge / 3
    """,
    wrong="""
    def target_deviation(slope):
        return brentq(lambda t: slope(t) - 0.25 / 20, 0, 10) / 3
    """,
    why="""
    Since tanh(t) = 2·sigmoid(2t) − 1, everything halves for tanh. Its edge is
    at 2.18, and its target is 0.73.
    """,
)
def check_target_deviation(target_deviation):
    for_sigmoid = target_deviation(lambda t: sigmoid(t) * sigmoid(-t))
    for_tanh = target_deviation(lambda t: 1 - np.tanh(t) ** 2)
    return off(
        for_sigmoid, edge / 3, "For the sigmoid, it is a third of 4.36."
    ) or off(for_tanh, edge / 6, "That is for tanh, whose slope peaks at 1.")
