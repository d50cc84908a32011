"""The steps over a whole network that `aligned` and `critical` take, once their rules have drawn.

The modules of those names in the folder above hold the mathematics, on plain tensors. These apply
it to a model.
"""
