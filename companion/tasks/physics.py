"""A dozen formulas from physics and engineering, with products, ratios, kinks and idle inputs."""

import numpy as np
from numpy import cos, exp, ndarray, pi, sin, sqrt

from .functions import UNIT, on_box

GRAVITY = 9.81


@on_box((0, 3), (1, 4), (0.05, 0.5))
def damped_swing(time: ndarray, frequency: ndarray, damping: ndarray) -> ndarray:
    return exp(-damping * frequency * time) * cos(frequency * sqrt(1 - damping**2) * time)


@on_box((0.2, 2), (0.8, 1.4), (0.1, 0.4), (1, 3))
def resonance(drive: ndarray, natural: ndarray, damping: ndarray, force: ndarray) -> ndarray:
    """Return the amplitude of a driven oscillator."""
    return force / np.hypot(natural**2 - drive**2, 2 * damping * natural * drive)


@on_box((0.5, 2), (0.02, 0.04), (70e9, 200e9), (200e6, 400e6), UNIT)
def column_load(
    length: ndarray, radius: ndarray, modulus: ndarray, strength: ndarray, _idle: ndarray
) -> ndarray:
    """Return the load at which a round column buckles or yields, which has a kink."""
    buckling = pi**3 * modulus * radius**4 / (4 * length**2)
    return np.minimum(buckling, strength * pi * radius**2)


@on_box((50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300))
def push_pull(
    upper: ndarray,
    lower: ndarray,
    feedback: ndarray,
    first: ndarray,
    second: ndarray,
    gain: ndarray,
) -> ndarray:
    """Return the midpoint voltage of a transformerless push-pull circuit."""
    base = 12 * lower / (upper + lower) + 0.74
    load = gain * (second + 9)
    return (base * load + 11.35 * feedback + 0.74 * feedback * load / first) / (load + feedback)


@on_box((1, 3), (2, 8), (300, 1500), (-150, 150), (20, 60), *[UNIT] * 3)
def plume(
    rate: ndarray,
    wind: ndarray,
    downwind: ndarray,
    across: ndarray,
    height: ndarray,
    *_idle: ndarray,
) -> ndarray:
    """Return the concentration on the ground, downwind of a chimney."""
    width = 0.16 * downwind / sqrt(1 + 1e-4 * downwind)
    depth = 0.12 * downwind
    spread = exp(-((across / width) ** 2 + (height / depth) ** 2) / 2)
    return rate * spread / (pi * wind * width * depth)


@on_box(
    (150, 200),
    (220, 300),
    (6, 10),
    (-10, 10),
    (16, 45),
    (0.5, 1),
    (0.08, 0.18),
    (2.5, 6),
    (1700, 2500),
    (0.025, 0.08),
)
def wing_weight(
    area: ndarray,
    fuel: ndarray,
    aspect: ndarray,
    sweep: ndarray,
    pressure: ndarray,
    taper: ndarray,
    thickness: ndarray,
    load: ndarray,
    gross: ndarray,
    paint: ndarray,
) -> ndarray:
    lean = cos(np.radians(sweep))
    shape = (aspect / lean**2) ** 0.6 * taper**0.04 * (100 * thickness / lean) ** -0.3
    burden = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * burden + area * paint


@on_box((0.3, 3), (2000, 6000))
def planck(wavelength: ndarray, temperature: ndarray) -> ndarray:
    """Return a black body's radiance, by micrometres and kelvins."""
    return wavelength**-5 / np.expm1(14_388 / (wavelength * temperature))


@on_box((5, 30), (0, 1.4), (0.5, 20))
def projectile(speed: ndarray, angle: ndarray, height: ndarray) -> ndarray:
    """Return the range of a throw from a height."""
    rise = speed * sin(angle)
    return speed * cos(angle) * (rise + sqrt(rise**2 + 2 * GRAVITY * height)) / GRAVITY


@on_box((0, 0.2), (0.45, 0.7), (1, 2), (3, 5))
def two_slits(angle: ndarray, wavelength: ndarray, width: ndarray, gap: ndarray) -> ndarray:
    """Return the brightness of their fringes."""
    phase = sin(angle) / wavelength
    return (np.sinc(width * phase) * cos(pi * gap * phase)) ** 2


@on_box((0, 3), (0, 3), (0.4, 0.9), (1, 3), (0, 0.1))
def transistor(
    gate: ndarray, drain: ndarray, threshold: ndarray, gain: ndarray, slope: ndarray
) -> ndarray:
    """Return a MOSFET's current, with kinks where it turns on and where it saturates."""
    overdrive = np.maximum(gate - threshold, 0)
    channel = np.minimum(drain, overdrive)
    return gain * (overdrive - channel / 2) * channel * (1 + slope * drain)


@on_box((200, 800), (1, 5), (500, 3000), (500, 3000), (70, 120), (5, 30), *[UNIT] * 2)
def heat_exchanger(
    transfer: ndarray,
    area: ndarray,
    hot_flow: ndarray,
    cold_flow: ndarray,
    hot: ndarray,
    cold: ndarray,
    *_idle: ndarray,
) -> ndarray:
    """Return the heat that passes in parallel flow."""
    resistance = 1 / hot_flow + 1 / cold_flow
    return (hot - cold) * -np.expm1(-transfer * area * resistance) / resistance


@on_box((80, 120), (25e6, 33e6), (2, 4), (2, 4), (200, 800), (600, 1400), *[UNIT] * 6)
def cantilever(
    length: ndarray,
    modulus: ndarray,
    width: ndarray,
    depth: ndarray,
    sideways: ndarray,
    downward: ndarray,
    *_idle: ndarray,
) -> ndarray:
    """Return the deflection of a beam's tip under two loads."""
    bending = np.hypot(downward / depth**2, sideways / width**2)
    return 4 * length**3 * bending / (modulus * width * depth)
