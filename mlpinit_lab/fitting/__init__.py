"""`fit`, which is also the method "fitted": Bayesian regression with the user's own network.

Each target is the network's output plus noise. Each output has its own noise, which is normal but
for a few outliers, and each weight has a normal prior. The method, from the inside out:

- `posterior`, that model and its cost; `kernel`, the linearised network as a Gaussian process;
- `step`, one Gauss–Newton step; `evidence`, which tunes the variances and judges a fit;
- `starts`, `search` and `budget`: where to begin, and how the work is shared out;
- `passes` and `failures`, which tell failed runs from signal;
- `averaging`, which makes one network of several fits;
- `verdict`, `result` and `notes`: the expected error, the error bars, and what the report says;
  `jumps`, `neighbours` and `rehearsal` add to those what leaving rows out cannot show.

`running`, `anatomy`, `norms`, `rows`, `network` and `problem` put any model in those terms.
"""

from .entry import fit, fit_layers, fit_model
from .result import FitResult

__all__ = ["FitResult", "fit", "fit_layers", "fit_model"]
