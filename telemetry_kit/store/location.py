"""Where a store is when nobody names it."""

import os
from pathlib import Path

ENVIRONMENT_VARIABLE = "TK_STORE"


def named_store(path: str | Path | None) -> Path | None:
    named = path or os.environ.get(ENVIRONMENT_VARIABLE)
    return Path(named).expanduser() if named else None


def locate(path: str | Path | None) -> Path:
    if named := named_store(path):
        return named
    from platformdirs import user_data_path

    return user_data_path("telemetry-kit")
