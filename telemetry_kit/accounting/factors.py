"""PUE, carbon intensity and price over time, as the site's settings give them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from telemetry_kit.models import carbon
from telemetry_kit.schema import LONG, REAL, TEXT
from telemetry_kit.settings import Dated, Site, epoch_ms
from telemetry_kit.store import Snapshot
from telemetry_kit.store.scope import DAY_MS
from telemetry_kit.store.snapshot import sql_file

FOREVER_MS = 400_000 * DAY_MS  # past any date, and a whole number of days


class Period(NamedTuple):
    """A stretch of time in which no factor changes."""

    label: str | None
    from_ms: int
    to_ms: int
    pue: float
    carbon_g_per_kwh: float
    price_per_kwh: float | None


class Factors:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._country = (site.country or "").upper()
        self._pue, self._carbon, self._price = (
            self._steps(setting) for setting in (site.pue, site.carbon_g_per_kwh, site.price_per_kwh)
        )

    def _steps(self, setting: float | list[Dated[float]] | None) -> list[tuple[int, float]]:
        entries = setting if isinstance(setting, list) else [] if setting is None else [Dated(setting)]
        return sorted(
            (epoch_ms(self.site.moment(entry.since)) if entry.since else -FOREVER_MS, entry.value)
            for entry in entries
        )

    def periods(self, label: str | None, from_ms: int, to_ms: int) -> Iterator[Period]:
        """A span, cut wherever a factor changes. Undated energy, before 1970, takes the latest factors."""
        changes = {at_ms for at_ms, _ in self._pue + self._carbon + self._price if from_ms < at_ms < to_ms}
        for low, high in pairwise(sorted({from_ms, to_ms} | changes)):
            at_ms = low if low >= 0 else FOREVER_MS
            pue, intensity, price = (_value(steps, at_ms) for steps in (self._pue, self._carbon, self._price))
            if intensity is None:
                intensity = carbon.G_PER_KWH.get(self._country, carbon.WORLD_G_PER_KWH)
            yield Period(label, low, high, pue or 1.0, intensity, price)

    def all_periods(self) -> list[Period]:
        return [*self.periods(None, -FOREVER_MS, 0), *self.periods(None, 0, FOREVER_MS)]

    def notes(self, periods: Sequence[Period], grid_share: float | None) -> list[str]:
        """What carbon rests on. `grid_share` of the energy, where known, had its intensity from grid data."""

        def listed(values: Iterator[float]) -> str:
            return " and ".join(f"{value:g}" for value in dict.fromkeys(values))

        def is_set(steps: list[tuple[int, float]]) -> bool:
            return all(
                _value(steps, max(period.to_ms - 1, 0) or FOREVER_MS) is not None for period in periods
            )

        pue = f"PUE {listed(period.pue for period in periods)}"
        if not is_set(self._pue):
            pue += " (1 is assumed)" if self._pue else " (assumed)"
        fixed = f"{listed(period.carbon_g_per_kwh for period in periods)} g/kWh"
        if not is_set(self._carbon):
            place = self._country if self._country in carbon.G_PER_KWH else "the world"
            fixed += (
                f" ({'before the first value set, ' * bool(self._carbon)}the {carbon.YEAR} mean for {place})"
            )
        if grid_share is None:
            intensity = f"the grid's intensity where it is known, else {fixed}"
        elif grid_share > 0.9999:
            intensity = "the grid's intensity at the time"
        elif grid_share > 0:
            intensity = f"the grid's intensity for {grid_share:.1%} of the energy, else {fixed}"
        else:
            intensity = fixed
        return [f"Carbon is by {pue} and {intensity}."]


def _value(steps: list[tuple[int, float]], at_ms: int) -> float | None:
    return next((value for since_ms, value in reversed(steps) if since_ms <= at_ms), None)


def load_periods(store: Snapshot, periods: Sequence[Period]) -> None:
    """Makes the table `periods`, and the macros that price energy with it."""
    store.load(
        "periods", dict(zip(Period._fields, (TEXT, LONG, LONG, REAL, REAL, REAL), strict=True)), periods
    )
    store.db.execute(sql_file("queries/pricing"))
