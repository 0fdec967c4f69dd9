-- The runs that the touched jobs have had so far. An array task has two ids, and a record may name either,
-- so the other is touched too. The result is how many that adds.
CREATE OR REPLACE TABLE standing_runs AS
SELECT job_key, raw_key, from_ms, to_ms FROM stored.runs SEMI JOIN touched USING (job_key)
UNION ALL
SELECT run.job_key, raw_key, from_ms, to_ms
FROM (FROM stored.runs WHERE raw_key <> job_key) AS run SEMI JOIN touched ON raw_key = touched.job_key;

INSERT INTO touched
SELECT unnest([job_key, coalesce(raw_key, job_key)]) FROM standing_runs EXCEPT FROM touched;
