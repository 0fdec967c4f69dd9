-- The daily rollup's rows once the charges in `rolling` are added, or with a sign of -1 taken away.
CREATE OR REPLACE TABLE new_daily AS
WITH amounts AS (
    SELECT
        node, user_name, group_name, account, partition, energy_tag, name, from_ms, to_ms, sign,
        run_id IS NOT NULL AS has_job,
        measured_mj(host_mj, host_method, gpu_mj) AS measured_mj,
        estimated_mj(host_mj, host_method, gpu_estimate_mj) AS estimated_mj
    FROM rolling
),

days AS (
    SELECT
        day_of(from_ms) AS day,
        has_job, node, user_name, group_name, account, partition, energy_tag, name AS job_name,
        list_position(
            [grouping(node), grouping(user_name), grouping(group_name), grouping(account), grouping(partition),
             grouping(energy_tag), grouping(name)], 0
        ) AS which,
        sum(sign) AS charges,
        sum(sign * COLUMNS('_(mj|ug|nano)$'))
    FROM priced(amounts, stored.grid_samples)
    GROUP BY day, has_job, GROUPING SETS (node, user_name, group_name, account, partition, energy_tag, name)
),

entries AS (
    SELECT
        day AS from_ms,
        ['node', 'user_name', 'group_name', 'account', 'partition', 'energy_tag', 'name'][which] AS dimension,
        coalesce(node, user_name, group_name, account, partition, energy_tag, job_name) AS name,
        has_job,
        charges,
        COLUMNS('_(mj|ug|nano)$')
    FROM days
    UNION ALL BY NAME
    SELECT * EXCLUDE (to_ms) FROM stored.daily WHERE from_ms IN (SELECT day FROM days) AND NOT $afresh
)

SELECT from_ms, from_ms + day_ms() AS to_ms, dimension, name, has_job, sum(COLUMNS('^charges$|_(mj|ug|nano)$'))
FROM entries
GROUP BY from_ms, dimension, name, has_job
HAVING sum(charges) > 0;
