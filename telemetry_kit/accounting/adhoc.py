"""A user's own SQL over the views: `tk sql`."""

import re

from duckdb import CatalogException, DuckDBPyRelation, StatementType

from telemetry_kit.accounting.answer import Answer
from telemetry_kit.errors import TkError
from telemetry_kit.store import Snapshot
from telemetry_kit.store.snapshot import sql_file, view_names

_ALSO_ALLOWED = re.compile(r"(?i)(create\s+(or\s+replace\s+)?temp(orary)?|pivot|select|from|with)\b")
_MAKING = (StatementType.CREATE, StatementType.MULTI)  # a PIVOT first makes a type for its columns
_EXPLAIN = re.compile(r"(?i)^explain\s*(analy[sz]e\b|\([^)]*\))?")
_LISTS_VIEWS = re.compile(r"(?i)\b(show|describe\s*;?\s*$|information_schema|duckdb_\w+)")


def query(store: Snapshot, sql: str, values: dict[str, object] | None = None) -> Answer:
    """Runs statements that read, or that make something temporary. The answer is the last one's."""
    store.require_current()
    store.db.execute("SET TimeZone = 'UTC'")
    store.define(" ".join(view_names()) if _LISTS_VIEWS.search(sql) else sql)
    statements = store.db.extract_statements(sql)
    if not statements:
        raise TkError("the query is empty")
    rows: DuckDBPyRelation | None = None
    for statement in statements:
        given = {name: value for name, value in (values or {}).items() if name in statement.named_parameters}
        _require_harmless(store, statement.type, statement.query, given)
        try:
            rows = store.db.sql(statement.query, params=given or None)
        except CatalogException:
            store.define(" ".join(view_names()))  # so that it finds the view, or suggests the nearest
            rows = store.db.sql(statement.query, params=given or None)
    return Answer(store.db.sql("SELECT 'done' AS status") if rows is None else rows)


def _require_harmless(store: Snapshot, kind: StatementType, sql: str, values: dict[str, object]) -> None:
    code = re.sub(r"^(\s|--.*|/\*[\s\S]*?\*/)+", "", sql)
    if kind == StatementType.EXPLAIN and (inner := _EXPLAIN.sub("", code)) != code:
        return _require_harmless(store, store.db.extract_statements(inner)[0].type, inner, values)
    # A COPY may stand inside a query, as a common table expression.
    if kind == StatementType.SELECT or (kind in _MAKING and _ALSO_ALLOWED.match(code)):
        may_copy = re.search(r"(?i)\bcopy\b", code)
        if not may_copy or "COPY_TO_FILE" not in str(
            store.db.execute(f"EXPLAIN (FORMAT json) {code}", values).fetchall()
        ):
            return None
    raise TkError("tk sql only reads: use SELECT or CREATE TEMP, and --csv or --parquet to save a result")


def shell_script(store: Snapshot) -> str:
    """SQL that gives any DuckDB the views of this commit."""
    store.require_current()
    views = dict(store.definitions(" ".join(sorted(view_names()))))
    return sql_file("macros") + "".join(
        f"\nCREATE VIEW {name} AS\n{sql.strip()};\n" for name, sql in views.items()
    )
