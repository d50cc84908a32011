"""Find out how a model is wired, by running a copy of it. The model itself is never run.

The rest of the core uses `ModelCopy` (in `copying`), and `trace`, which returns a `Wiring` (both in
`wiring`). The `tracer` intercepts the copy's calls. `following` keeps each tensor's history as one
of the `signals`, with its elementwise steps as one of the `curves`.
"""
