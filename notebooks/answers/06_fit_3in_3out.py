"""The answers to notebook 06's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="""
    def lazy_loss(y):
        return (y[:, 0].var() + y[:, 2].var()) / 3
    """,
    wrong="""
    def lazy_loss(y):
        return y[:, [0, 2]].var(dim=0).mean()
    """,
    why="""
    It is the two small targets' variances, added and divided by 3, which is
    near 1. So such a loss does not show that anything was learned about them.
    """,
)
def check_lazy_loss(lazy_loss):
    guess = y.mean(dim=0).repeat(len(y), 1)
    guess[:, 1] = y[:, 1]
    hint = "The loss is a mean over all three columns, and one has no error."
    return off(lazy_loss(y.clone()), (guess - y).square().mean().item(), hint)


@exercise(
    2,
    right="""
    w, b = first_layer(seeded_mlp([3, 1000, 3], "paper", seed=0))
    median_deviation = (x @ w.T + b).std(dim=0).median()
    """,
    wrong="median_deviation = 1.03",
    why="""
    It is only about 0.2. The blob is so small that each unit is almost a
    straight line across it, which is why steeper units help.
    """,
)
def check_median_deviation(median_deviation):
    w, b = first_layer(seeded_mlp([3, 1000, 3], "paper", seed=0))
    measured = (x @ w.T + b).std(dim=0).median().item()
    hint = "Take each unit's deviation over the rows, and then their median."
    return off(median_deviation, measured, hint, within=0.1)
