"""Average several small networks by setting them side by side in one.

On noisy rows their average varies less from sample to sample than one large network does.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .evidence import Evidence
from .network import Network
from .posterior import Fit

MEMBERS = 4
FEWEST_UNITS = 2  # in each of a member's layers
LEAST_REAL_NOISE = 1e-4  # exact targets are fitted more closely than this, unless they are hard
MUCH_NOISE = 0.01
SHARPNESS = 2.0  # a member's say falls about as this power of its error
FLATTERY = 2.5  # for each determined weight; Akaike's criterion would say 2
_SAME_OUTPUTS = 1e-6  # in the targets' deviations


class Member(NamedTuple):
    found: Evidence
    held_out: float  # its fold's surprise


def is_in_doubt(single: Evidence) -> bool:
    """Whether a fit has met so much noise that its evidence alone cannot be trusted."""
    return single.next_prior.noise > MUCH_NOISE


def would_help(found: Evidence) -> bool:
    """Whether the error may be noise, and one member could hold all the weights in use."""
    network = found.fit.network
    first, *between = (block.size for block in network.hidden)
    outer = first + sum(head.size for head in network.heads)
    member_size = outer / MEMBERS + sum(between) / MEMBERS**2
    return found.next_prior.noise > LEAST_REAL_NOISE and found.determined < member_size


def sizes(network: Network) -> list[int]:
    """To try in turn. One cautious member stands in where the units cannot be shared."""
    narrowest = min(len(block.units) for block in network.hidden)
    return [MEMBERS, 1] if narrowest >= FEWEST_UNITS * MEMBERS else [1]


def keeps_up(members: list[Member], single: Evidence) -> bool:
    """Whether the members, small and briefly refined, have missed nothing that is real.

    The evidence flatters a long fit, and the more so the fewer rows it has for each weight in use.
    """
    flattery = FLATTERY * single.determined / single.fit.network.rows.y.numel()
    return min(member.found.surprise for member in members) < single.surprise + flattery


def load_average(members: list[Fit], surprises: list[float]) -> bool:
    """False if the model lets the members' units meet, as LayerNorm does."""
    says = (-SHARPNESS * torch.tensor(surprises, dtype=torch.float64)).softmax(0).tolist()
    network = members[0].network
    hidden = [each for block in network.hidden for each in block.layer.parameters()]
    heads = [each for block in network.heads for each in block.layer.parameters()]
    totals = [torch.zeros_like(parameter) for parameter in hidden + heads]
    average = torch.zeros((), dtype=torch.float64)
    for member, say in zip(members, says, strict=True):
        member.network.load(member.weights)
        average = average + say * _outputs(network)
        shares = hidden + [say * parameter for parameter in heads]
        totals = [total + share for total, share in zip(totals, shares, strict=True)]
    for parameter, total in zip(hidden + heads, totals, strict=True):
        parameter.copy_(total)
    return torch.allclose(_outputs(network), average, rtol=0, atol=_SAME_OUTPUTS)


def _outputs(network: Network) -> Tensor:
    rows = network.rows
    return network.problem.runner.run(rows.x).outputs(rows.total) / network.problem.y_deviation
