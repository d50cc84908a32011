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
from ._isolation import (
    atomic,
    draw_seed,
    isolated,
    on_cpu,
    on_failure,
    reseeded,
    restore_on_failure,
    undone_by,
)
from ._layers.calling import read_method
from ._layers.draft import Draft
from ._layers.facts import Layer
from ._layers.reporting import make_report
from ._losses import CROSS_ENTROPY, SQUARED_ERROR, Loss, Score, checked_loss, is_binary, read_loss
from ._model.budget import affordable_rows
from ._model.copying import ModelCopy, exact_copy
from ._model.modules import checked_model, linear_layers, steps
from ._model.tracer import Observer, Tracer
from ._model.wiring import Wiring, trace
from ._text import Record, Tabular, choose, listed
from ._torch import has_hooks, tensors_in, tree_map_only, without_compiling
from .activations import GATE, Activation
from .aligned import forward_selection
from .initialization import begin_draft, draw_layers, write
from .report import LayerReport, Report
from .rules import DEVIATION, Draw, Rule
