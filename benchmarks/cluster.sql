-- A busy cluster, from 1 April 2026 until two days after the month. Times are seconds from its start.

-- A lane is a set of cores that runs one job at a time, so no core is given out twice. Of every
-- 50 nodes, 38 are lanes of their own, 6 are shared four ways, and 6 run jobs of two or four nodes.
CREATE TABLE lanes AS
WITH block(first_node, nodes, cores) AS (
    SELECT n, 1, 64 FROM range(38) AS exclusive(n)
    UNION ALL SELECT 38 + n // 4, 1, 16 FROM range(24) AS shared(n)
    UNION ALL VALUES (44, 2, 64), (46, 4, 64)
)
SELECT row_number() OVER (ORDER BY b, first_node) AS lane, 50 * b + first_node AS first_node, nodes, cores
FROM block, range(getvariable('nodes') // 50) AS blocks(b);

-- Run times are log-normal, up to two days. The lanes are filled, and then jobs are dropped at random
-- until the month has 1,000 for each node; that leaves the idle time.
CREATE TABLE jobs AS
WITH drawn AS (
    SELECT
        *,
        lane * 2000 + turn AS key,
        least(5 + 800 * exp(1.6 * normal(key, 0)), 2 * 86400)::BIGINT AS elapsed_s,
        uniform(key, 1) AS luck
    FROM lanes, range(2000) AS turns(turn)
),
packed AS (
    SELECT *, (sum(elapsed_s + 20) OVER (PARTITION BY lane ORDER BY turn))::BIGINT AS end_s FROM drawn
),
kept AS (
    SELECT luck FROM packed WHERE end_s < 30 * 86400 ORDER BY luck LIMIT 1000 * getvariable('nodes')
)
SELECT
    50 * row_number() OVER (ORDER BY uniform(key, 2), key) + pick(key, 3, 50) AS job_id,
    key, first_node, nodes, cores, elapsed_s, end_s,
    end_s - elapsed_s AS start_s,
    floor(500 * uniform(key, 4) ** 2)::INT AS owner,
    cores * (3 + pick(key, 5, 6)) AS load_w
FROM packed
WHERE end_s - elapsed_s < 32 * 86400 AND luck <= (SELECT max(luck) FROM kept);

CREATE VIEW placements AS SELECT *, first_node + unnest(range(nodes)) AS node FROM jobs;

-- A node's true power from each change on, and its energy up to that change.
CREATE TABLE loads AS
WITH changes(node, at_s, change_w) AS (
    SELECT n, 0, 180 FROM range(getvariable('nodes')) AS idle(n)
    UNION ALL SELECT node, start_s, load_w FROM placements
    UNION ALL SELECT node, end_s, -load_w FROM placements
),
levels AS (
    SELECT
        node, at_s,
        (sum(sum(change_w)) OVER by_time)::BIGINT AS power_w,
        lead(at_s, 1, at_s) OVER by_time - at_s AS lasts_s
    FROM changes GROUP BY node, at_s
    WINDOW by_time AS (PARTITION BY node ORDER BY at_s)
)
SELECT *, sum(power_w * lasts_s) OVER (PARTITION BY node ORDER BY at_s) - power_w * lasts_s AS energy_j
FROM levels;

-- Slurm's counter is the whole node's, neighbours included.
CREATE TABLE records AS
WITH counters AS (
    SELECT job_id, sum(closing.energy_j - opening.energy_j)::BIGINT AS energy_j
    FROM placements AS placed
    JOIN loads AS opening ON opening.node = placed.node AND opening.at_s = start_s
    JOIN loads AS closing ON closing.node = placed.node AND closing.at_s = end_s
    GROUP BY job_id
)
FROM jobs JOIN counters USING (job_id);

CREATE MACRO utc(s) AS TIMESTAMP '2026-03-31 22:00:00' + to_milliseconds((1000 * s)::BIGINT);

CREATE MACRO sacct(from_s, until_s) AS TABLE
SELECT
    job_id AS JobID,
    printf('user%03d', owner) AS "User",
    printf('group%02d', owner % 40) AS "Group",
    printf('project%02d', owner % 80) AS Account,
    if(cores < 64, 'shared', 'compute') AS "Partition",
    if(pick(key, 6, 20) = 0, 'FAILED', 'COMPLETED') AS State,
    slurm_time(start_s - pick(key, 7, 3600)) AS Submit,
    slurm_time(start_s) AS "Start",
    slurm_time(end_s) AS "End",
    elapsed_s AS ElapsedRaw,
    nodes AS NNodes,
    if(nodes = 1, printf('n%04d', first_node), printf('n[%04d-%04d]', first_node, first_node + nodes - 1))
        AS NodeList,
    printf('cpu=%d,mem=%dG,node=%d', nodes * cores, 4 * nodes * cores, nodes) AS AllocTRES,
    slurm_duration((elapsed_s * nodes * load_w) // 8) AS TotalCPU,
    energy_j AS ConsumedEnergyRaw,
    'app' || pick(key, 8, 200) AS JobName
FROM records WHERE end_s >= from_s AND end_s < until_s ORDER BY end_s, job_id;

-- 100,000 readings of each node in the month, with 2% of noise.
CREATE MACRO node_samples(from_s, until_s) AS TABLE
WITH polls AS (
    SELECT node, tick * 25.92::DOUBLE AS at_s, tick * getvariable('nodes') + node AS key
    FROM
        range(ceil(from_s / 25.92)::BIGINT, ceil(until_s / 25.92)::BIGINT) AS ticks(tick),
        range(getvariable('nodes')) AS hosts(node)
)
SELECT
    utc(polls.at_s) AT TIME ZONE 'UTC' AS sampled_at,
    printf('n%04d', node) AS node,
    round(loads.power_w * (0.98 + 0.04 * uniform(key, 9)), 1) AS power_w
FROM polls ASOF JOIN loads USING (node, at_s)
ORDER BY key;

CREATE MACRO grid_samples(from_s, until_s) AS TABLE
SELECT
    strftime(utc(3600 * hour), '%Y-%m-%dT%H:%M:%SZ') AS started_at,
    strftime(utc(3600 * hour + 3600), '%Y-%m-%dT%H:%M:%SZ') AS ended_at,
    round(150 + 60 * cos(2 * pi() * hour / 24) + 30 * uniform(hour, 10)) AS carbon_g_per_kwh
FROM range(ceil(from_s / 3600)::BIGINT, ceil(until_s / 3600)::BIGINT) AS hours(hour);
