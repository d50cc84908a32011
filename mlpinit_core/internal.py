"""The one door by which the lab and the notebooks' helpers reach the core's private parts.

None of this is public: any release may change it.
"""

from ._data.arrays import CheckedArray, check_as_held, check_columns, column_labels, numbered
from ._data.columns import (
    Standardiser,
    as_matrix,
    distinct_rows,
    has_few_values,
    looks_like_labels,
    standardised,
    varies,
)
from ._data.inputs import Inputs, Signature
from ._data.sample import Sample, read_sample
from ._model.budget import affordable_rows
from ._model.copying import ModelCopy, exact_copy
from ._model.facts import Layer
from ._model.layers import checked_model, linear_layers, steps
from ._model.losses import (
    CROSS_ENTROPY,
    SQUARED_ERROR,
    Loss,
    Score,
    checked_loss,
    is_binary,
    read_loss,
)
from ._model.planning import Plan, require_calls
from ._model.tracer import Observer, Tracer
from ._model.wiring import Trace, trace
from ._model.writing import load, restore_on_failure, write
from ._names import choose, listed
from ._random import draw_seed, isolated, on_cpu, reseeded
from ._tables import Record, Tabular
from ._torch import has_hooks, tensors_in, tree_map_only, without_compiling
from ._undoing import atomic, on_failure, undone_by
from .activations import GATE, Activation
from .aligned import forward_selection
from .initialization import apply_method
from .report import LayerReport, Report
from .rules import DEVIATION, Draw, Rule
