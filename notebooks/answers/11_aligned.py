"""The answers to notebook 11's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="""
    w, b = first_layer(seeded_mlp([1, 10_000, 1], "pytorch", seed=0))
    turning = TIMES.mean() - b / w[:, 0] * TIMES.std() / 9
    central_share = ((turning - 5).abs() < 1).double().mean()
    """,
    wrong="central_share = 2 / 10",
    why="""
    It is over four fifths. Stretching leaves the biases alone, so it also draws
    the hyperplanes in towards the middle. `aligned` spreads them over all the
    times.
    """,
)
def check_central_share(central_share):
    w, b = first_layer(seeded_mlp([1, 10_000, 1], "pytorch", seed=0))
    from_middle = b / w[:, 0] * TIMES.std() / 9
    hint = "A unit turns on at −b/w in scaled time. Undo the scaling."
    return off(central_share, (from_middle.abs() < 1).double().mean(), hint)


@exercise(
    2,
    right="shuffled_trust = 0",
    wrong="shuffled_trust = aligned.probe(x, y[:, None]).trust",
    why="""
    On the held-out rows it does no better than a straight line, so `aligned`
    keeps the default.
    """,
)
def check_shuffled_trust(shuffled_trust):
    shuffled = aligned.probe(x, y[torch.randperm(len(y)), None])
    hint = "Trust is earned on rows that the ridge has not seen."
    return off(shuffled_trust, shuffled.trust, hint)


@exercise(
    3,
    right="best_logit = np.log(1 / 39)",
    wrong="best_logit = 1 / 40",
    why="""
    It is the log-odds, about −3.7. From there the first loss is 0.12. From
    PyTorch's outputs near 0 it is 0.69.
    """,
)
def check_best_logit(best_logit):
    model = mlp([2, 8, 1], "tanh")
    initialize(model, x=x[:40], y=torch.arange(40) == 0)
    hint = "Its sigmoid must be the share of ones."
    return off(best_logit, model(x[:40].float()).mean().item(), hint)
