-- Widens `reached` over the whole of every run whose total it touches, since a total is spread over all of that.
CREATE OR REPLACE TABLE reached AS
WITH totals AS (
    SELECT place, run_id, from_ms, to_ms FROM stored.claims WHERE energy_mj IS NOT NULL
),

touching AS (
    SELECT run_id
    FROM totals JOIN reached USING (place)
    WHERE totals.from_ms < reached.to_ms AND reached.from_ms < totals.to_ms
),

spans AS (
    FROM reached UNION ALL SELECT place, from_ms, to_ms FROM totals SEMI JOIN touching USING (run_id)
)

FROM hull(spans);

SELECT count(*), sum(to_ms - from_ms) FROM reached;
