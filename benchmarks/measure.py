"""Runs commands in processes of their own, times them, and checks their answers."""

import json
import math
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

TK = Path(sys.executable).with_name("tk")
SCRIPTS = Path(__file__).with_name("scripts")

Word = str | Path


class BenchmarkError(Exception):
    """A command failed or gave a wrong answer, so its time means nothing."""


@dataclass(frozen=True)
class Options:
    work: Path
    scale: float
    runs: int
    peers: Path

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def scratch(self, name: str) -> Path:
        """A path in the work folder with nothing at it."""
        path = self.work / "scratch" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        return path

    def missing_peer(self, *packages: str) -> str | None:
        """How to install the packages, if the peers' interpreter lacks one."""
        probe = subprocess.run([self.peers, "-c", f"import {', '.join(packages)}"], capture_output=True)
        return f"`{self.peers} -m pip install {' '.join(packages)}`" if probe.returncode else None


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_bytes: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s ({self.cpu_s:.2f} s CPU, {self.peak_bytes / 1e6:,.0f} MB)"


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def output_of(*command: Word) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise BenchmarkError(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def timed(*command: Word) -> Cost:
    return Cost(*map(float, output_of(sys.executable, "-IS", SCRIPTS / "stopwatch.py", *command).split()))


def typical(costs: Sequence[Cost], average: Callable[[Iterable[float]], float] = statistics.median) -> Cost:
    """The average times, and the highest peak of memory."""
    wall_s, cpu_s, peak_bytes = zip(*costs, strict=True)
    return Cost(average(wall_s), average(cpu_s), max(peak_bytes))


def side_by_side(contenders: dict[str, Callable[[], Cost]], runs: int) -> dict[str, Cost]:
    """Contenders take turns, so that a change in the machine's load falls on them all."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(runs)]
    return {name: typical([costs[name] for costs in rounds]) for name in contenders}


def answer(store: Path, *words: Word) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = json.loads(output_of(TK, *words, "--json", "--store", store))
    return rows


def number(store: Path, query: str) -> float:
    (value,) = answer(store, "sql", query)[0].values()
    return float(value or 0)


def ledger_j(store: Path) -> float:
    return number(store, "SELECT sum(energy_j) FROM energy_ledger")


def expect(what: str, found: float, expected: float, tolerance: float = 0) -> None:
    if not math.isclose(found, expected, rel_tol=tolerance):
        raise BenchmarkError(f"{what} is {found:,.1f}, but the input has {expected:,.1f}")
