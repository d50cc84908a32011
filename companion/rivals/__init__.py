"""Starts and optimisers from outside `METHODS`, for notebooks 08 and 09 to compare against."""

from .optimisers import least_squares, levenberg_marquardt, refinement
from .process import gaussian_process
from .starts import seeded_contestant
