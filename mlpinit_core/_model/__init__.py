"""Find out what a model's layers are, by running a copy of it; and write new values into it.

- `copying`: a `ModelCopy` in float64. Only the copy is ever run.
- `tracer`: the `Tracer`, which intercepts the copy's calls, and hands them to a `Listener`.
- `wiring`: the listener that finds each `LinearCall`, and the `Trace` that holds them. It keeps
  each tensor's history (`following`, `signals`), and the elementwise steps in it (`curves`).
- `planning`: which layers are set (with `layers` and `skipping`), and the `facts` of each.
- `calling` calls a rule, `outputs` and `losses` solve for a best constant, and `writing` writes.
"""
