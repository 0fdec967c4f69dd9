"""Writes the sample: `python -m sample_data.generate [DIR]`."""

import argparse
import gzip
import random
from collections.abc import Iterable
from pathlib import Path

from . import ear, ear_layout, meters, sacct
from .power import Month
from .site_settings import site_toml
from .workload import month_of_jobs

SEED = 202604


def _rng(purpose: str) -> random.Random:
    """A generator for each purpose, so that a change to one file leaves the others as they are."""
    return random.Random(f"{SEED} {purpose}")


def simulate() -> Month:
    return Month(month_of_jobs(_rng("jobs")))


def files(month: Month) -> dict[str, Iterable[str]]:
    """The lines of each file, by its path."""
    return {
        "site.toml": site_toml(),
        "raw/sacct.txt.gz": sacct.export(month),
        "raw/node_samples.csv.gz": meters.node_samples(month, _rng("nodes")),
        "raw/gpu_samples.csv.gz": meters.gpu_samples(month, _rng("gpus")),
        "raw/nvidia_smi_100ms.csv.gz": meters.nvidia_smi(month, _rng("nvidia-smi")),
        "raw/grid_samples.csv": meters.grid_samples(_rng("grid")),
        "raw/ear_cpu_apps.csv": ear_layout.lines(ear_layout.APPS, ear.apps(month, with_gpus=False)),
        "raw/ear_cpu_loops.csv.gz": ear_layout.lines(ear_layout.LOOPS, ear.loops(month, with_gpus=False)),
        "raw/ear_gpu_apps.csv": ear_layout.lines(ear_layout.DCGM_APPS, ear.apps(month, with_gpus=True)),
        "raw/ear_gpu_loops.csv.gz": ear_layout.lines(ear_layout.DCGM_LOOPS, ear.loops(month, with_gpus=True)),
    }


def write(folder: Path) -> None:
    for name, lines in files(simulate()).items():
        path = folder / name
        content = "".join(f"{line}\n" for line in lines).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m sample_data.generate", description="Writes the sample.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent, metavar="DIR")
    write(parser.parse_args().folder)
