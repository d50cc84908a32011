"""The answers to notebook 04's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="share_inside = 1 / 2 * 1 / 2",
    wrong="share_inside = 1 / 2",
    why="""
    The signs of b and w must differ, which happens half of the time. And b must
    be the smaller in size, which also happens half of the time.
    """,
)
def check_share_inside(share_inside):
    counted = cutting(*pytorch(1, 100_000), torch.tensor([[0.0], [1.0]]))
    hint = "Both the signs and the sizes of b and w matter. A share is 0 to 1."
    return off(share_inside, counted, hint, within=0.1)


@exercise(
    2,
    right="""
    def through_rows(w, x):
        P = x[torch.randint(len(x), (len(w),))]
        return -(w * P).sum(dim=1)
    """,
    wrong="""
    def through_rows(w, x):
        return (w * x[0]).sum(dim=1)
    """,
    why="""
    Each unit draws a row of its own as P, and b = −w·P makes its sum 0 there.
    """,
)
def check_through_rows(through_rows):
    w, rows = torch.randn(200, 3).double(), torch.rand(30, 3).double()
    b = through_rows(w, rows)
    if isinstance(b, tuple):
        return "Return only the biases."
    if b.shape != (200,):
        return f"200 units need 200 biases, and not the shape {[*b.shape]}."
    distances, nearest = (rows @ w.T + b).abs().min(dim=0)
    if (met := (distances < 1e-6).sum()) < 200:
        return f"{met} of 200 hyperplanes meet a row. Is w·P + b = 0 at a row?"
    if len(nearest.unique()) < 20:
        return "Too few rows are used. Draw one for each unit."


@exercise(
    3,
    right="""
    w, _ = pytorch(2, 10_000)
    as_given = cutting(w, 0, iris)
    centred = cutting(w, 0, iris - iris.mean(dim=0))
    """,
    wrong="as_given = centred = cutting(*pytorch(2, 10_000), iris)",
    why="""
    Every line passes through the origin, so few cut the irises. Centring puts
    the origin among the rows, and then all do. That is one reason why a default
    works so much better on standardised inputs.
    """,
)
def check_as_given(as_given, centred):
    w, _ = pytorch(2, 100_000)
    before, after = (
        cutting(w, 0, each) for each in (iris, iris - iris.mean(0))
    )
    return off(
        as_given, before, "`as_given` is for `iris`, biases 0.", within=0.2
    ) or off(centred, after, "Centre each column, and keep the biases at 0.")
