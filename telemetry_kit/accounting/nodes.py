"""The site's node types as tables, a row for each node."""

from collections.abc import Iterator, Mapping

from telemetry_kit.errors import TkError
from telemetry_kit.models import hardware
from telemetry_kit.schema import INT, REAL, TEXT
from telemetry_kit.settings import NodeType
from telemetry_kit.store import Snapshot

MAX_NODES = 1_000_000


def typed_nodes(node_types: Mapping[str, NodeType]) -> Iterator[tuple[str, str, NodeType]]:
    """Each node with its type's name and settings."""
    if not node_types:
        return
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetParseError

    owners: dict[str, str] = {}
    for name, node_type in node_types.items():
        try:
            nodes = NodeSet(node_type.nodes, resolver=RESOLVER_NOGROUP)
        except NodeSetParseError as error:
            raise TkError(f"site.toml: node_types.{name}.nodes is not a host list: {error}") from None
        if len(nodes) > MAX_NODES:
            raise TkError(f"site.toml: node_types.{name}.nodes names more than {MAX_NODES:,} nodes")
        for node in nodes:
            if owners.setdefault(node, name) != name:
                raise TkError(f"site.toml: {node} is in two node types, {owners[node]} and {name}")
            yield node, name, node_type


def load_node_sizes(store: Snapshot) -> None:
    """Makes the table `node_sizes` from the settings that the ledger is derived with."""

    def figures(node_type: NodeType) -> tuple[object, ...]:
        idle_w, peak_w = hardware.host_draw(node_type)
        cores = node_type.cores or hardware.USUAL_CORES
        gpu_w = hardware.gpu_estimate_w(node_type.gpu_model) if node_type.gpu_model else None
        return node_type.cores, node_type.gpus, idle_w / cores, peak_w / cores, gpu_w

    by_type = {name: figures(node_type) for name, node_type in store.catalog.node_types.items()}
    store.load(
        "node_sizes",
        {
            "node": TEXT,
            "cores": INT,
            "gpus": INT,
            "core_idle_w": REAL,
            "core_peak_w": REAL,
            "gpu_estimate_w": REAL,
        },
        ((node, *by_type[name]) for node, name, _ in typed_nodes(store.catalog.node_types)),
    )
