from typing import Annotated

from typer import Option

from telemetry_kit.accounting import periods
from telemetry_kit.cli import common
from telemetry_kit.cli.common import AsJson, CsvFile, Output, ParquetFile, StoreDir, UseSample
from telemetry_kit.errors import UsageError
from telemetry_kit.reports import ereport as layout
from telemetry_kit.reports import table

Text = str | None
_NAME = "NAME|all"


def ereport(
    start: Annotated[Text, Option("--start-time", "-s", metavar="DATE", help="From then. Default: all time.")] = None,
    end: Annotated[Text, Option("--end-time", "-e", metavar="DATE", help="Up to then, exclusive.")] = None,
    by: Annotated[Text, Option(metavar="KEY", help=f"A row for each {', '.join(periods.KEYS)}.")] = None,
    user: Annotated[Text, Option("--users", "-u", metavar=_NAME, help="One user, or a row for each.")] = None,
    group: Annotated[Text, Option("--group", "-G", metavar=_NAME, help="The same for groups,")] = None,
    node: Annotated[Text, Option("--nodes", "-n", metavar=_NAME, help="nodes,")] = None,
    tag: Annotated[Text, Option("--etags", "-t", metavar=_NAME, help="energy tags,")] = None,
    island: Annotated[Text, Option("--islands", "-i", metavar=_NAME, help="islands,")] = None,
    account: Annotated[Text, Option("--account", "-A", metavar=_NAME, help="accounts,")] = None,
    department: Annotated[Text, Option(metavar=_NAME, help="departments,")] = None,
    partition: Annotated[Text, Option(metavar=_NAME, help="and partitions.")] = None,
    expanded: Annotated[bool, Option("--expanded", "-d", help="The same as --by hour.")] = False,
    as_json: AsJson = False,
    csv: CsvFile = None,
    parquet: ParquetFile = None,
    store: StoreDir = None,
    sample: UseSample = False,
) -> None:
    """Report energy, carbon and cost over a period. Filters combine.

    Example: tk ereport -s 2026-04-01 -e 2026-05-01 -u all
    """
    given = {"user": user, "group": group, "node": node, "tag": tag, "island": island}
    given |= {"account": account, "department": department, "partition": partition}
    only = {key: name for key, name in given.items() if name is not None and name != "all"}
    keys = {key for key, name in given.items() if name == "all"}
    keys |= {periods.key_named(word) for word in (by, expanded and "hour") if word}
    if len(keys) > 1:
        raise UsageError(f"a report is by one key, not by {' and '.join(sorted(keys))}")
    key = next(iter([*keys, *only]), None)
    output = Output(as_json, csv, parquet)
    with common.open_store(store, sample, output) as snapshot:
        answer = periods.ereport(snapshot, start, end, key, only)
        output.write(snapshot, answer.rows)
        if output.is_table and (rows := table.fetch(answer.rows)):
            common.print_table(layout.columns(rows, key, snapshot.site.currency))
    common.tell(*answer.notes)
