"""The answers to notebook 02's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="""
    def symmetric(inputs, units):
        w, _ = scatter(inputs, units, length=1.45 * 1.5**0.5)
        P = 2 * torch.rand(units, inputs) - 1
        return P, w, -(w * P).sum(dim=1)
    """,
    wrong="""
    def symmetric(inputs, units):
        w, _ = scatter(inputs, units, length=1.45 * 1.5**0.5)
        P = 2 * torch.rand(units, inputs) - 1
        return P, w, (w * P).sum(dim=1)
    """,
    why="""
    Every distance doubles, so the mean of (x − P)² is 4/6, and the length
    halves to 1.45·√1.5 = 1.78.
    """,
)
def check_symmetric(symmetric):
    for inputs in (2, 20):
        P, w, b = symmetric(inputs, 5000)
        if P.shape != (5000, inputs):
            return "P needs a row for each unit, and a column for each input."
        if w.shape != (5000, inputs) or b.shape != (5000,):
            return "w needs a row for each unit, and b one number for each."
        square = w.square().sum(dim=1).mean()
        if w.square().sum(dim=1).std() > 0.01 * square:
            return "The units' weights differ in length. Build w from u."
        if (
            P.abs().max() > 1
            or abs(P.mean()) > 0.05
            or abs(P.var() - 1 / 3) > 0.02
        ):
            return "Each coordinate of P should be uniform from −1 to 1."
        if ((w * P).sum(dim=1) + b).abs().max() > 1e-4:
            return (
                "The hyperplanes miss their points. Which b makes w·P + b zero?"
            )
        t = (2 * torch.rand(500, inputs) - 1) @ w.T + b
        if abs(t.std() - 1.45) > 0.06:
            found = f"With {inputs} inputs, t has a deviation of {t.std():.2f}."
            return f"{found} What is the mean of (x − P)² now?"


@exercise(
    2,
    right="best_inputs = round(8.41 / 3.55)",
    wrong="best_inputs = 3",
    why="""
    The two are equal at I = 2.37, so the nearest is 2. The paper's experiments
    have 1 and 3 inputs, which is why the slip does little harm there.
    """,
)
def check_best_inputs(best_inputs):
    best = min(range(1, 101), key=lambda n: abs(8.41 / n - right_length))
    return off(best_inputs, best, "Which whole I brings 8.41/I nearest 3.55?")


@exercise(
    3,
    right="classes = 12",
    wrong="classes = 4",
    why="""
    The squares in each row add up to 1, so the denominator is 1 − I/12. That is
    0 for 12 classes: the months of the year, for example.
    """,
)
def check_classes(classes):
    def length(n):
        return paper_data(torch.eye(n), 1)[0].norm().nan_to_num(torch.inf)

    hint = "What do the squares in a one-hot row add up to?"
    return off(classes, max(range(2, 50), key=length), hint)
