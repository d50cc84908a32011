"""Initialize multilayer perceptrons by placing their units' hyperplanes over the inputs."""

from .diagnosis import diagnose
from .initialization import initialize
from .registry import METHODS

__all__ = ["METHODS", "diagnose", "initialize"]
