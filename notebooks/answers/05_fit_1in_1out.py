"""The answers to notebook 05's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


def reference(momentum, zero_grad, model, x, y, steps):
    optimizer = torch.optim.RMSprop(model.parameters(), 0.01, momentum=momentum)
    for _ in range(steps):
        if zero_grad:
            optimizer.zero_grad()
        (model(x) - y).square().mean().backward()
        optimizer.step()


@exercise(
    1,
    right="""
    def mended(model, x, y, steps):
        optimizer = torch.optim.RMSprop(model.parameters(), 0.01, momentum=0.9)
        for _ in range(steps):
            optimizer.zero_grad()
            loss = (model(x) - y).square().mean()
            loss.backward()
            optimizer.step()
    """,
    wrong="mended = partial(train, zero_grad=True)",
    why="""
    This momentum forgets a tenth of its speed at each step, so it can stop.
    """,
)
def check_mended(mended):
    def after(loop):
        model = seeded_mlp([1, 5, 1], "paper", seed=0)
        loop(model, x, y, 10)
        return model(x).detach()

    found = after(mended)
    if torch.equal(found, after(lambda *_: None)):
        return "No weight moved. Is the gradient erased before the step?"
    for loop, fault in [
        (partial(reference, 0.9, True), None),
        (partial(reference, 0, True), "It still needs its momentum."),
        (partial(reference, 0.9, False), "The gradients still add up."),
        (partial(reference, 0, False), "This is still the appendix's loop."),
    ]:
        if torch.allclose(found, after(loop), atol=1e-4):
            return fault
    return "Use RMSprop, lr=0.01 and momentum=0.9, and zero_grad in each step."


@exercise(
    2,
    right="""
    w, gradient, path = 1.0, 0.0, []
    for _ in range(1000):
        gradient += w
        w -= 0.1 * gradient
        path.append(abs(w))
    furthest = max(path[900:])
    """,
    wrong="furthest = 0.9**900",
    why="""
    It is about 1, as far as at the start. With no friction, the weight swings
    like a pendulum for ever.
    """,
)
def check_furthest(furthest):
    w, gradient, path = 1.0, 0.0, []
    for _ in range(1000):
        gradient += w
        w -= 0.1 * gradient
        path.append(abs(w))
    hint = "Step along the sum of all gradients so far; take the largest |w|."
    return off(furthest, max(path[900:]), hint)


@exercise(
    3,
    right="moved_length = 1.45**2 / ((x + 0.1).square().mean() - 1 / 12)",
    wrong="moved_length = 1.45**2 / (x + 0.1).square().mean()",
    why="""
    The mean square is now about 0.15, well clear of 1/12, and the length falls
    from the thousands to about 30. That is no staircase. The paper's result for
    its data rule hangs on where its inputs happened to lie.
    """,
)
def check_moved_length(moved_length):
    moved = seeded_mlp([1, 1, 1], "paper_data", seed=0, x=x + 0.1)
    hint = "The formula needs the mean of the squares of the moved rows."
    in_theory = 1.45**2 / (0.375**2 + 0.09**2 - 1 / 12)
    on_rows = moved[0].weight.abs().item()
    return off(moved_length, in_theory, hint) and off(
        moved_length, on_rows, hint
    )
