-- The rows of each input that could not be used, and why.
SELECT ingest_id, path, line, reason, text FROM stored.rejects JOIN stored.ingests USING (ingest_id)
