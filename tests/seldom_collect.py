"""Run first in each process of the tests. Importing PyTorch sets off hundreds of collections."""

import gc

gc.set_threshold(100_000)
