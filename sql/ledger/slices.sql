-- Stage two begins: each place in `reading` is cut wherever a claim or a metered span begins or ends, and at
-- midnight UTC. Nothing changes within a slice, so the rest of the ledger takes one slice at a time.

CREATE OR REPLACE TABLE spans AS
SELECT row_number() OVER () AS span, spans.*
FROM (FROM stored.claims UNION ALL BY NAME SELECT node AS place, * FROM stored.metered) AS spans
JOIN reading USING (place)
WHERE spans.from_ms <= reading.to_ms AND reading.from_ms <= spans.to_ms;

CREATE OR REPLACE TABLE slices AS
WITH cuts AS (
    SELECT place, from_ms AS t FROM spans
    UNION SELECT place, to_ms FROM spans
    UNION SELECT place, unnest(range(ceil_ms(from_ms, day_ms()), to_ms, day_ms())) FROM spans WHERE kind = 'allocation'
)

SELECT place, row_number() OVER in_order AS slice, t AS low, lead(t) OVER in_order AS high
FROM cuts
WINDOW in_order AS (ORDER BY place, t);

-- A cell is a slice of one machine. Two clusters may each have a node of the same name; what names no cluster
-- belongs to the first of them.
CREATE OR REPLACE TABLE pieces AS
WITH spread AS (
    SELECT
        span, spans.place, cluster, kind, run_id, from_ms, to_ms, energy_mj,
        unnest(range(head.slice, tail.slice)) AS slice
    FROM spans
    JOIN slices AS head ON head.place = spans.place AND head.low = from_ms
    JOIN slices AS tail ON tail.place = spans.place AND tail.low = to_ms
),

namesakes AS (
    SELECT slice, list(DISTINCT cluster ORDER BY cluster) AS clusters
    FROM spread
    WHERE cluster IS NOT NULL AND place IN (SELECT place FROM spans GROUP BY place HAVING min(cluster) <> max(cluster))
    GROUP BY slice
)

SELECT
    span, kind, run_id, slice, low, high,
    slice + (coalesce(list_position(clusters, cluster), 1) - 1) * (1::BIGINT << 40) AS cell,
    portion(energy_mj, low - from_ms, high - from_ms, to_ms - from_ms) AS piece_mj
FROM spread
JOIN (SELECT slice, low, high FROM slices) USING (slice)
LEFT JOIN namesakes USING (slice);
