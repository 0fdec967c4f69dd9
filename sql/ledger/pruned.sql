-- Behind the horizon, what was metered stands as it is. Samples that arrive there can only fill its holes.
DELETE FROM new_metered AS late
USING stored.metered AS standing
WHERE late.from_ms >= 0 AND late.from_ms < $horizon_ms
    AND (late.node, late.kind, late.gpu, late.job_id) IS NOT DISTINCT FROM
        (standing.node, standing.kind, standing.gpu, standing.job_id)
    AND floor_ms(late.from_ms, quarter_ms()) = floor_ms(standing.from_ms, quarter_ms())
    AND late.from_ms < standing.to_ms AND standing.from_ms < late.to_ms;
