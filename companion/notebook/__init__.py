"""What a notebook needs besides its subject: its run, its plots, and means over seeds."""

from mlpinit_lab.comparison.stats import geometric_mean, mean, ratio
from mlpinit_lab.training.descent import Recipe

from .. import plots
from ..experiments import errors_by
from ..networks import first_layer, mlp, seeded_mlp
from ..protocol import Protocol
from .agreement import agrees, trains_alike
from .outcomes import above, beats, below, every
from .run import Run
from .scores import by_task, over_tasks, record
from .showing import say, source, table
