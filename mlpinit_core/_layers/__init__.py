"""The detail of `initialize`: which layers are set, from which rows, and how a rule is called."""
