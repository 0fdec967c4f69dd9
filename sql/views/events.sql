-- Things that happened to a node or a job.
SELECT * EXCLUDE (ingest_id) FROM stored.events
