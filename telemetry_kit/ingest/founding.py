"""Making a store: an empty one with a `site.toml` to fill in, or the sample's."""

import json
import shutil
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from platformdirs import user_cache_path

from telemetry_kit.errors import TkError
from telemetry_kit.ingest import slurm
from telemetry_kit.resources import bundled
from telemetry_kit.store import catalog
from telemetry_kit.store.draft import create

_TEMPLATE = """\
# This site's settings. All are optional. After changing a node type, run `tk store rebuild`.

# cluster = "name"
# timezone = "Europe/Paris"  # for dates, and for times in files that give no zone
# country = "FR"  # gives a yearly mean carbon intensity, where you have no better figure
# currency = "EUR"

# Each of these three is a number, or a list of values with the day from which they hold.
# pue = 1.3
# carbon_g_per_kwh = 56
# price_per_kwh = [{ from = 2026-01-01, value = 0.15 }, { from = 2027-01-01, value = 0.17 }]

# [departments]
# physics = ["account1", "account2"]

# [node_types.example]
# nodes = "gpu[01-16]"
# island = "hall-a"
# cores = 64  # CPUs as the scheduler counts them
# gpus = 4
# gpu_model = "a100"
# idle_w = 500  # the whole node, GPUs included
# peak_w = 2400
"""


def init(root: Path) -> list[str]:
    """Makes a store and its `site.toml`, leaving alone whichever exists. Returns what it did."""
    notes = [f"Made a store at {root}." if create(root) else f"There is a store at {root} already."]
    settings = root / "site.toml"
    if settings.exists():
        return notes
    try:
        with TemporaryDirectory() as scratch:
            node_types = slurm.node_types(Path(scratch))
        notes.append(f"Took {len(node_types)} node types from Slurm.")
    except TkError as error:
        node_types = {}
        notes.append(f"Node sizes are not known, since {str(error).splitlines()[0]}.")
    sections = (
        f"\n[node_types.{json.dumps(name)}]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in msgspec.to_builtins(node_type).items())
        for name, node_type in node_types.items()
    )
    settings.write_text(_TEMPLATE + "".join(sections), "utf-8")
    catalog.seal(settings, root)
    return [*notes, f"Its settings are in {settings}."]


def sample_store() -> Path:
    """The synthetic sample, which goes through the ordinary ingest the first time that it is needed."""
    data, cache = bundled("sample_data"), user_cache_path("telemetry-kit")
    # A new release may bring other data or other rules.
    stamps = [
        (path.name, path.stat().st_mtime_ns)
        for folder in (data / "raw", bundled("sql") / "ledger")
        for path in sorted(folder.iterdir())
    ]
    root = cache / f"sample-{zlib.crc32(repr(stamps).encode()):08x}"
    if not catalog.commits(root):
        from telemetry_kit.ingest.pipeline import ingest_paths

        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as scratch:
            built = Path(scratch) / "store"
            create(built)
            shutil.copyfile(data / "site.toml", built / "site.toml")
            ingest_paths(built, [data / "raw"])
            try:
                built.rename(root)
            except OSError:
                if not catalog.commits(root):  # else another process has just made it
                    raise
    return root
