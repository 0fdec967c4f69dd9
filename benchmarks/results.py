"""The rows of the results table, and the goals they are held to."""

from collections.abc import Iterable
from typing import NamedTuple

from .measure import Cost


class Result(NamedTuple):
    work: str
    measured: str
    compared_with: str = ""
    ratio: str = ""
    goal: str = ""
    met: str = ""


_MET = {True: "yes", False: "no"}


def faster(work: str, cost: Cost, peer: str, peer_cost: Cost, times: float) -> Result:
    ratio = peer_cost.wall_s / cost.wall_s
    goal = f"{times:g}x faster"
    return Result(work, str(cost), f"{peer}: {peer_cost}", f"{ratio:.1f}x faster", goal, _MET[ratio >= times])


def within(work: str, cost: Cost, peer: str, peer_cost: Cost, times: float) -> Result:
    ratio = cost.wall_s / peer_cost.wall_s
    goal = f"within {times:g}x"
    return Result(work, str(cost), f"{peer}: {peer_cost}", f"{ratio:.2f}x", goal, _MET[ratio <= times])


def at_most(work: str, value: float, limit: float, unit: str) -> Result:
    return Result(work, f"{value:.2f} {unit}", goal=f"at most {limit:g} {unit}", met=_MET[value <= limit])


def skipped(work: str, reason: str) -> Result:
    return Result(work, "skipped", reason)


def markdown(results: Iterable[Result]) -> str:
    header = [name.replace("_", " ").capitalize() for name in Result._fields]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *results))
