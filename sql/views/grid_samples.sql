-- The grid's carbon intensity and price, each for a span of time.
SELECT * EXCLUDE (ingest_id) FROM stored.grid_samples
