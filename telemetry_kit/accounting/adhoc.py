"""A user's own SQL over the views: `tk sql`."""

import re
from collections.abc import Iterator

from duckdb import DuckDBPyRelation, StatementType

from telemetry_kit.accounting.answer import Answer
from telemetry_kit.errors import TkError
from telemetry_kit.resources import bundled
from telemetry_kit.schema import DERIVED, FACTS, TEXT, VIEW_COLUMNS
from telemetry_kit.store import Snapshot
from telemetry_kit.store.snapshot import sql_file, view_names

_ALLOWED = re.compile(
    r"(create\s+(or\s+replace\s+)?temp(orary)?\s+(table|view|macro)|pivot)\b", re.IGNORECASE
)
_EXPLAIN = re.compile(r"^\s*explain\s*(analy[sz]e\b|\([^)]*\))?", re.IGNORECASE)
_LISTS_VIEWS = re.compile(
    r"\b(show|describe\s*;?\s*$|information_schema|duckdb_\w+|sqlite_\w+|query(_table)?\s*\()", re.IGNORECASE
)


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
        rows = store.db.sql(statement.query, params=given or None)
    return Answer(store.db.sql("SELECT 'done' AS status") if rows is None else rows)


def _require_harmless(store: Snapshot, kind: StatementType, sql: str, values: dict[str, object]) -> None:
    code = re.sub(r"^(\s|--.*|/\*[\s\S]*?\*/)+", "", sql)
    if kind == StatementType.EXPLAIN and (inner := _EXPLAIN.sub("", code)) != code:
        return _require_harmless(store, store.db.extract_statements(inner)[0].type, inner, values)
    is_read = kind in (StatementType.SELECT, StatementType.MULTI) and not code.lower().startswith(
        ("copy", "alter", "import")
    )
    if is_read or _ALLOWED.match(code):
        # A COPY may stand inside a query, as a common table expression.
        if not re.search(r"\bcopy\b", code, re.IGNORECASE):
            return None
        if "COPY_TO_FILE" not in str(store.db.execute(f"EXPLAIN (FORMAT json) {code}", values).fetchall()):
            return None
    raise TkError("tk sql only reads: use SELECT or CREATE TEMP, and --csv or --parquet to save a result")


def describe(store: Snapshot, view: str | None = None) -> Answer:
    """Every view and what its rows stand for; or one view's columns, each with its type, unit and meaning."""
    if view is None:
        rows = [(name, _summary(sql_file(f"views/{name}"))) for name in sorted(view_names())]
        store.load("listing", {"view": TEXT, "rows": TEXT}, rows)
    elif view in view_names():
        store.load(
            "listing", dict.fromkeys(("column", "type", "unit", "meaning"), TEXT), _columns(store, view)
        )
    else:
        raise TkError(f"there is no view {view!r}; the views are {', '.join(sorted(view_names()))}")
    return Answer(store.db.table("listing"))


_UNITS = {
    "_g_per_kwh": "g/kWh", "_per_kwh": "per kWh", "_bytes_per_s": "B/s", "_gb_per_s": "GB/s", "_mb_per_s": "MB/s",
    "_j": "J", "_mj": "mJ", "_w": "W", "_s": "s", "_mhz": "MHz", "_pct": "%", "_c": "°C", "_bytes": "B",
    "_mib": "MiB", "_at": "UTC", "gflops": "GFLOP/s",
}  # fmt: skip


def _columns(store: Snapshot, view: str) -> Iterator[tuple[str, str, str, str]]:
    stored = FACTS.get({"job_steps": "step_records"}.get(view, view), DERIVED["runs"])
    known = {
        name: meaning
        for columns in (
            *(table.columns for table in (*FACTS.values(), DERIVED["runs"], stored)),
            VIEW_COLUMNS.get(view, {}),
        )
        for name, (_, meaning) in columns.items()
    }
    for name, kind, *_ in store.run(f"DESCRIBE {view}").fetchall():
        unit = next((unit for ending, unit in _UNITS.items() if name.endswith(ending)), "")
        yield name, re.sub(r"STRUCT\(.*\)", "STRUCT", kind), unit, known[name]


def _summary(sql: str) -> str:
    """The comment that a file of SQL opens with."""
    return " ".join(line[3:] for line in re.findall(r"\A(?:-- .*\n)+", sql)[0].splitlines())


def _example_names() -> list[str]:
    return sorted(path.stem for path in (bundled("sql") / "examples").glob("*.sql"))


def examples(store: Snapshot) -> Answer:
    rows = [(name, _summary(example(name))) for name in _example_names()]
    store.load("listing", {"example": TEXT, "question": TEXT}, rows)
    return Answer(store.db.table("listing"))


def example(name: str) -> str:
    if name not in _example_names():
        raise TkError(f"there is no example {name!r}; the examples are {', '.join(_example_names())}")
    return sql_file(f"examples/{name}")


def shell_script(store: Snapshot) -> str:
    """SQL that gives any DuckDB the views of this commit."""
    store.require_current()
    views = dict(store.definitions(" ".join(sorted(view_names()))))
    return sql_file("macros") + "".join(
        f"\nCREATE VIEW {name} AS\n{sql.strip()};\n" for name, sql in views.items()
    )
