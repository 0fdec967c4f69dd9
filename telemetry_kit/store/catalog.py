"""The catalog: one small file for each commit, which names the live data files and what each holds."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from telemetry_kit.errors import TkError
from telemetry_kit.schema import TABLES
from telemetry_kit.settings import NodeType

FORMAT_VERSION = 1
GRACE_S = 86_400  # how long a replaced file stays, for the readers of an older commit


class File(msgspec.Struct, frozen=True, array_like=True):
    """A data file. A range is inclusive, and None where it is unknown."""

    name: str
    rows: int
    size_bytes: int
    crc32: int
    span_ms: tuple[int, int] | None
    nodes: tuple[str, str] | None
    job_keys: tuple[int, int] | None
    ingest_ids: tuple[int, int] | None
    has_twins: bool = False  # some of its readings are stored twice, here or in another such file


class Catalog(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    commit: int = 0
    tables: dict[str, list[File]] = {}
    node_types: dict[str, NodeType] = {}  # the settings that the ledger was derived with
    pruned_before_ms: int = 0
    sacct_until_ms: dict[str, int] = {}  # where `tk ingest --sacct` stopped, by cluster


class _Header(msgspec.Struct):
    format_version: int


class Scope(NamedTuple):
    """What a query is about, so that it opens only the files that can hold its answer."""

    spans_ms: Sequence[tuple[int, int]] | None = None
    nodes: tuple[str, str] | None = None
    job_keys: tuple[int, int] | None = None
    ingest_ids: tuple[int, int] | None = None
    outliers: tuple[int, list[str]] | None = None  # before this time, only these few nodes matter
    jobs_table: str | None = None  # a table of `job_key`; tables with that column show these jobs only

    def admits(self, file: File) -> bool:
        return (
            _meet(self.nodes, file.nodes)
            and _meet(self.job_keys, file.job_keys)
            and _meet(self.ingest_ids, file.ingest_ids)
            and (self.spans_ms is None or any(_meet(span, file.span_ms) for span in self.spans_ms))
        )


def _meet(a: Sequence[int] | Sequence[str] | None, b: Sequence[int] | Sequence[str] | None) -> bool:
    return a is None or b is None or (a[0] <= b[1] and b[0] <= a[1])  # type: ignore[operator]


def commits(root: Path) -> list[Path]:
    folder = root / "catalog"
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208  (a day can hold thousands)
    return [folder / name for name in sorted(names) if name.endswith(".json")]


def latest(root: Path) -> Catalog:
    if not (paths := commits(root)):
        raise TkError(f"there is no store at {root}; `tk ingest` or `tk store init` makes one")
    content = paths[-1].read_bytes()
    try:
        version = msgspec.json.decode(content, type=_Header).format_version
        if version > FORMAT_VERSION:
            raise TkError(
                f"{root} has store format {version}, and this tk reads up to {FORMAT_VERSION}: upgrade tk"
            )
        return msgspec.json.decode(content, type=Catalog)
    except msgspec.DecodeError as error:
        raise TkError(f"{paths[-1]} is damaged ({error}); remove it to return to the commit before") from None


def publish(root: Path, catalog: Catalog) -> bool:
    """Makes `catalog` the newest commit, unless another writer has taken its number."""
    target = root / "catalog" / f"{catalog.commit:012}.json"
    draft = target.with_name(f"{os.urandom(8).hex()}.tmp")
    try:
        draft.write_bytes(msgspec.json.encode(catalog))
        seal(draft, root)
        os.link(draft, target)
    except FileExistsError:
        # On NFS, a link whose reply was lost is sent again, and then finds itself.
        if not draft.samefile(target):
            return False
    finally:
        draft.unlink(missing_ok=True)
    sync(target.parent)
    return True


def seal(path: Path, root: Path) -> None:
    """Puts a new file on disk, readable by whoever may read the store's folder."""
    path.chmod(root.stat().st_mode & 0o666)
    sync(path)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sweep(root: Path, catalog: Catalog) -> None:
    """Deletes what no commit has needed for a day. A commit touches the files that it replaces."""
    live = {file.name for files in catalog.tables.values() for file in files}
    cutoff_s = time.time() - GRACE_S
    newest = f"{catalog.commit:012}.json"
    for folder in ("catalog", *TABLES):
        if not (root / folder).is_dir():
            continue
        for entry in os.scandir(root / folder):
            is_ours = entry.name.endswith((".parquet", ".json", ".tmp"))
            try:
                if (
                    is_ours
                    and entry.name not in live
                    and entry.name != newest
                    and entry.stat().st_mtime < cutoff_s
                ):
                    Path(entry).unlink()
            except FileNotFoundError:
                continue  # another writer swept it first
