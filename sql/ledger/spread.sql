-- Widens `reading` over the whole of every run whose total it touches, since a total is spread over all of that.
CREATE OR REPLACE TABLE reading AS
WITH totals AS (
    SELECT place, run_id, from_ms, to_ms FROM stored.claims WHERE energy_mj IS NOT NULL
),

reached AS (
    SELECT run_id
    FROM totals JOIN reading USING (place)
    WHERE totals.from_ms < reading.to_ms AND reading.from_ms < totals.to_ms
),

spans AS (
    FROM reading UNION ALL SELECT place, from_ms, to_ms FROM totals SEMI JOIN reached USING (run_id)
)

FROM hull(spans);

SELECT count(*), sum(to_ms - from_ms) FROM reading;
