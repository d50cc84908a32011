"""Initialize multilayer perceptrons by placing their units' hyperplanes over the inputs."""

from .diagnosis import diagnose
from .initialization import initialize
from .methods import METHODS

__all__ = ["METHODS", "diagnose", "initialize"]
