-- What must be metered again: whole quarter hours around the changed samples and claims.
CREATE OR REPLACE TABLE metering AS
WITH spans AS (
    SELECT place, from_ms, to_ms FROM widening UNION ALL FROM dirty WHERE place NOT LIKE '?%'
)

SELECT place, floor_ms(from_ms, quarter_ms()) AS from_ms, floor_ms(to_ms, quarter_ms()) + quarter_ms() AS to_ms
FROM hull(spans);
