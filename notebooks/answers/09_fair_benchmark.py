"""The answers to notebook 09's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="""
    def damped_step(J, e, damping):
        return J.T @ e / damping
    """,
    wrong="""
    def damped_step(J, e, damping):
        return J.T @ e
    """,
    why="""
    The damping swamps JᵀJ. What is left is a small step of plain gradient
    descent.
    """,
)
def check_damped_step(damped_step):
    J, e = torch.randn(30, 5).double(), torch.randn(30).double()
    exact = torch.linalg.solve(J.T @ J + 1e9 * torch.eye(5), J.T @ e)
    move = damped_step(J, e, 1e9)
    if move.shape != exact.shape:
        return "The step needs one number for each weight, or column of J."
    if torch.cosine_similarity(move * 1e9, exact * 1e9, dim=0) < 0.999:
        return "It points the wrong way. Which term does λ swamp?"
    return off(move.norm(), exact.norm(), "That is the step's length.")


@exercise(
    2,
    right="""
    h = torch.column_stack([start[:2](x).detach(), torch.ones(len(x))])
    fitted = h @ torch.linalg.lstsq(h, y[:, None]).solution
    solved_loss = (fitted[:, 0] - y).square().mean()
    """,
    wrong="solved_loss = newton_losses[-1]",
    why="""
    Gauss–Newton ends over a hundred times lower. Moving the hidden units is
    most of the gain.
    """,
)
def check_solved_loss(solved_loss):
    h = torch.column_stack([start[:2](x).detach(), torch.ones(len(x))])
    fitted = h @ torch.linalg.lstsq(h, y[:, None]).solution
    solved = (fitted[:, 0] - y).square().mean().item()
    run.check(newton_losses[-1] < solved / 100, "Gauss–Newton ends far lower")
    hint = "Add a column of ones for the bias, and mind the shape of y."
    return off(solved_loss, solved, hint)
