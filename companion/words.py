"""Numbers as a reader would say them: two digits, and an interval as "1800 (970 to 3300)"."""

import math
from numbers import Integral, Real
from string import Formatter
from typing import Any

from mlpinit_lab.comparison.stats import Estimate

_DIGITS = 2
_WRITTEN_OUT = range(-4, 5)  # these powers of ten need no exponent
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def plain(value: object) -> str:
    if isinstance(value, Estimate):
        middle, low, high = map(_number, (value.value, value.low, value.high))
        return middle if low == high else f"{middle} ({low} to {high})"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return _number(float(value))
    return str(value)


def sentence(template: str, **values: object) -> str:
    """Format as `str.format` does, but write a field with no format of its own by `plain`.

    A noun as the format counts: "{n:task}" gives "1 task" or "3 tasks".
    """
    return _PlainFormatter().format(template, **values)


class _PlainFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.isalpha() and len(format_spec) > 1:
            return f"{value} {format_spec}" if value == 1 else f"{value} {format_spec}s"
        return format(value, format_spec) if format_spec else plain(value)


def _number(number: float) -> str:
    if number == 0 or not math.isfinite(number):
        return f"{number:g}"
    digits, exponent = f"{number:.{_DIGITS - 1}e}".split("e")
    power = int(exponent)
    if power not in _WRITTEN_OUT:
        return f"{digits} × 10{str(power).translate(_SUPERSCRIPTS)}"
    decimals = max(0, _DIGITS - 1 - power)
    return f"{float(digits) * 10**power:.{decimals}f}"
