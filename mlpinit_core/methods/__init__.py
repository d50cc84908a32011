"""The formulas, a family to a file.

I, J and K count inputs, units and outputs; n and m are fan-in and fan-out; U is U(−1, 1).
"""
