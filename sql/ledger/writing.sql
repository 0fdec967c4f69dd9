-- Widens what is dirty over the charges that touch it, so that none is replaced by halves.
CREATE OR REPLACE TABLE reading AS
WITH spans AS (
    FROM hull(dirty)
    UNION ALL
    SELECT place, charge.from_ms, charge.to_ms
    FROM stored.charges AS charge JOIN hull(dirty) AS region USING (place)
    WHERE charge.from_ms <= region.to_ms AND region.from_ms <= charge.to_ms
)

FROM hull(spans);
