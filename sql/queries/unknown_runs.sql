-- How many runs took place, but have neither an energy nor a length to estimate one from.
SELECT count(*)
FROM stored.runs ANTI JOIN stored.claims USING (run_id)
WHERE from_ms < 0 AND duration_s IS NULL AND state NOT IN ('PENDING', 'CANCELLED', 'DEADLINE', 'REVOKED')
