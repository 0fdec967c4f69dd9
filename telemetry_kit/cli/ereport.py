import click
from click import option

from telemetry_kit.accounting import periods
from telemetry_kit.cli import common
from telemetry_kit.cli.common import Query
from telemetry_kit.reports import ereport as layout
from telemetry_kit.reports import table

_NAME = "NAME|all"


@click.command()
@option("-s", "--start-time", "start", metavar="DATE", help="From then. Default: all time.")
@option("-e", "--end-time", "end", metavar="DATE", help="Up to then, exclusive.")
@option("--by", metavar="KEY", help=f"A row for each {', '.join(periods.KEYS)}.")
@option("-u", "--users", "user", metavar=_NAME, help="One user, or a row for each.")
@option("-G", "--group", metavar=_NAME, help="The same for groups,")
@option("-n", "--nodes", "node", metavar=_NAME, help="nodes,")
@option("-t", "--etags", "tag", metavar=_NAME, help="energy tags,")
@option("-i", "--islands", "island", metavar=_NAME, help="islands,")
@option("-A", "--account", metavar=_NAME, help="accounts,")
@option("--department", metavar=_NAME, help="departments,")
@option("--partition", metavar=_NAME, help="and partitions.")
@option("-d", "--expanded", is_flag=True, help="The same as --by hour.")
@common.csv_option
@common.query_options
def ereport(
    asking: Query,
    start: str | None,
    end: str | None,
    by: str | None,
    expanded: bool,
    **given: str | None,
) -> None:
    """Report energy, carbon and cost over a period. Filters combine.

    Example: tk ereport -s 2026-04-01 -e 2026-05-01 -u all
    """
    key, only = periods.keys_of("hour" if expanded else by, given)
    with asking.open() as snapshot:
        answer = periods.ereport(snapshot, start, end, key, only)
        asking.write(snapshot, answer.rows)
        if asking.is_table and (rows := table.fetch(answer.rows)):
            common.print_table(layout.columns(rows, key, snapshot.site.currency, not (start or end)))
    common.tell(*answer.notes)
