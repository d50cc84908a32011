"""The answers to notebook 07's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="""
    with_one = 0.7 * 100
    with_ten = 0.7 * 100 ** (1 / 10)
    """,
    wrong="with_one, with_ten = 70, 7",
    why="""
    A hundred units can cut one input into a hundred thin slices, but cannot cut
    each of ten inputs even in two. So the rule saturates only with few inputs.
    """,
)
def check_with_one(with_one, with_ten):
    one, ten = (nguyen_widrow_printed(n, 100)[0][0].norm() for n in (1, 10))
    hint = "The length is 0.7 times the number of slices along each input."
    return off(with_one, one, hint) or off(with_ten, ten, hint)


@exercise(
    2,
    right="""
    def yam_spread(I, J):
        w, _ = yam(I, J)
        return w, -(w * torch.rand(J, I)).sum(dim=1)
    """,
    wrong="""
    def yam_spread(I, J):
        w, _ = yam(I, J)
        return w, -w @ torch.rand(I)
    """,
    why="""
    The unevenness falls to under a quarter. The price is more saturation, since
    a row can now be further from a hyperplane.
    """,
)
def check_yam_spread(yam_spread):
    w, b = yam_spread(2, 5000)
    _, centred = his = yam(2, 5000)
    if b.shape != centred.shape:
        return "There should be one bias for each unit."
    if ((b + w.sum(dim=1) / 2).abs() > w.abs().sum(dim=1) / 2).any():
        return "Some hyperplanes miss the square. Is b = −w·P?"
    if unevenness(w, b) > unevenness(*his) / 4:
        return "They still gather. Each unit needs a point of its own."
    if saturated(w, b, x) <= saturated(*his, x):
        return "These are gentler than Yam's weights. Keep his."
