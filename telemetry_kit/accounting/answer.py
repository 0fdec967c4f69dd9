"""What a question to the store returns."""

from dataclasses import dataclass, field

from duckdb import DuckDBPyRelation


@dataclass
class Answer:
    rows: DuckDBPyRelation  # valid while the snapshot is open
    notes: list[str] = field(default_factory=list)  # what was assumed, hidden or left out
