-- Readings of rack, cooling and building meters.
SELECT * EXCLUDE (ingest_id) FROM stored.facility_samples
