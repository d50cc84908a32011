"""Steps over a whole network, which follow the rules: the plain call's, and `critical`'s."""
