-- The events of the picked runs, newest first.
SELECT occurred_at, event_type, job_id, step_id, value, node
FROM events
WHERE EXISTS (
    FROM picked
    WHERE events.job_id IN (picked.job_id, job_id_raw) AND (steps IS NULL OR list_contains(steps, step_id))
)
ORDER BY occurred_at DESC, node, job_id, step_id, event_type
