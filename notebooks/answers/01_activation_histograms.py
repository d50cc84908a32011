"""The answers to notebook 01's exercises, each with its check.

The notebook runs this file beside its own names. `right` is our answer.
"""


@exercise(
    1,
    right="spread_in_layer_7 = spreads(activations(XAVIER))[4] / 4**2",
    wrong="spread_in_layer_7 = spreads(activations(XAVIER))[4] / 4",
    why="Each layer divides it by about 4, so two more divide it by 16.",
)
def check_spread_in_layer_7(spread_in_layer_7):
    results = repeated(XAVIER, torch.sigmoid, 7)
    measured = geometric_mean([spreads(each)[6] for each in results]).value
    hint = "Two more layers each multiply it by the sigmoid's slope."
    return off(spread_in_layer_7, measured, hint, within=0.5)


@exercise(
    2,
    right="""
    def mended(t):
        return 4 * torch.sigmoid(t) - 2
    """,
    wrong="""
    def mended(t):
        return torch.sigmoid(t) - 0.5
    """,
    why="""
    That is a stretched tanh, and the signal survives it. Notebook 08 gets the
    same effect from the weights and biases alone.
    """,
)
def check_mended(mended):
    t = torch.tensor([0.0, 0.001, 50.0])
    at_zero, beside, far = mended(t).tolist()
    if abs(at_zero) > 1e-4:
        return f"Its value at 0 is {at_zero:.3g}. Recall that sigmoid(0) is ½."
    if abs(beside / 0.001 - 1) > 0.02:
        return f"Its slope at 0 is {beside / 0.001:.2g}. The sigmoid's is ¼."
    if abs(far - 2) > 0.01:
        return "It does not level off where a stretched sigmoid would."
    if spreads(activations(XAVIER, mended))[4] < 0.3:
        return "The spread does not survive five layers."


@exercise(
    3,
    right="share_of_spread = (1 / 2**0.5) ** 5",
    wrong="share_of_spread = (1 / 2) ** 5",
    why="""
    Each layer's weights are √2 times smaller, and ReLU passes that factor on.
    Five layers leave 1/√32, which is 0.18.
    """,
)
def check_share_of_spread(share_of_spread):
    with_xavier, with_he = (
        spreads(repeated(std, torch.relu)[0])[4] for std in (XAVIER, HE)
    )
    hint = "By what factor is each weight smaller, and in how many layers?"
    return off(share_of_spread, with_xavier / with_he, hint, within=0.2)
