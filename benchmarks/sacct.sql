-- One-node jobs, each with a batch and an extern step, in the fields that slurm2sql asks for.
-- They take turns on 200 nodes, of which a quarter have GPUs; 100,000 of them fill 29 days.
WITH jobs AS (
    SELECT
        i,
        printf('n%03d', i % 200) AS node,
        printf('user%03d', pick(i, 0, 200)) AS owner,
        if(i % 4 = 0, 'gres/gpu:a100=4,gres/gpu=4,', '') AS gres,
        i // 200 * 5000 + pick(i, 1, 200) AS start_s,
        10 + (4700 * uniform(i, 2) ** 2)::BIGINT AS elapsed_s,
        elapsed_s * (if(gres = '', 250, 900) + pick(i, 3, 400)) AS energy_j,
        pick(i, 4, 20) = 0 AS failed
    FROM range($jobs) AS numbers(i)
),

records AS (
    SELECT
        *,
        step = '' AS is_job,
        if(step = '.extern', 0, (64 * elapsed_s * uniform(i, 5))::BIGINT) AS cpu_s,
        if(step = '.extern', 1024, pick(i, 6, 200000000)) || 'K' AS rss,
        printf('%.2fM', if(step = '.extern', 0, 5000 * uniform(i, 7))) AS disk,
        printf('cpu=%s,energy=%d,fs/disk=%d,', slurm_duration(cpu_s), energy_j, pick(i, 8, 5e9))
        || if(gres = '', '', printf('gres/gpumem=%dM,gres/gpuutil=%d,', pick(i, 9, 80000), pick(i, 10, 400)))
        || printf('mem=%s,pages=0,vmem=%s', rss, rss) AS used
    FROM jobs, (VALUES (''), ('.batch'), ('.extern')) AS steps(step)
)

SELECT
    (1000000 + i) || step AS JobID,
    (1000000 + i) || step AS JobIDRaw,
    if(is_job, 'run' || pick(i, 11, 1000), step[2:]) AS JobName,
    if(is_job, owner, NULL) AS "User",
    if(is_job, 'group' || owner[5:6], NULL) AS "Group",
    'project' || owner[5:6] AS Account,
    if(is_job, 'sbatch job.sh', NULL) AS SubmitLine,
    if(failed AND step != '.extern', 'FAILED', 'COMPLETED') AS State,
    if(is_job, '02:00:00', NULL) AS Timelimit,
    slurm_duration(elapsed_s) AS Elapsed,
    slurm_time(start_s - if(is_job, pick(i, 12, 3600), 0)) AS Submit,
    slurm_time(start_s) AS "Start",
    slurm_time(start_s + elapsed_s) AS "End",
    if(is_job, if(gres = '', 'cpu', 'gpu'), NULL) AS "Partition",
    if(failed AND step != '.extern', '1:0', '0:0') AS ExitCode,
    node AS NodeList,
    if(is_job, pick(i, 13, 100000), NULL) AS Priority,
    1 AS ReqNodes,
    1 AS NNodes,
    1 AS AllocNodes,
    if(is_job, 'billing=64,cpu=64,' || gres || 'mem=240G,node=1', NULL) AS ReqTRES,
    if(is_job, NULL, 1) AS NTasks,
    if(step = '.batch', '', 'billing=64,') || 'cpu=64,' || gres || 'mem=240G,node=1' AS AllocTRES,
    if(is_job, NULL, used) AS TRESUsageInTot,
    if(is_job, NULL, used) AS TRESUsageInAve,
    if(is_job, NULL, printf('energy=%d,fs/disk=%d', energy_j // elapsed_s, pick(i, 14, 1e9))) AS TRESUsageOutTot,
    64 AS NCPUS,
    64 AS ReqCPUS,
    64 AS AllocCPUS,
    slurm_duration(64 * elapsed_s) AS CPUTime,
    slurm_duration(cpu_s) AS TotalCPU,
    slurm_duration(cpu_s - cpu_s // 50) AS UserCPU,
    slurm_duration(cpu_s // 50) AS SystemCPU,
    if(is_job, NULL, slurm_duration(cpu_s)) AS MinCPU,
    if(is_job, NULL, node) AS MinCPUNode,
    if(is_job, NULL, 0) AS MinCPUTask,
    if(is_job, '240G', NULL) AS ReqMem,
    if(is_job, NULL, rss) AS AveRSS,
    if(is_job, NULL, rss) AS MaxRSS,
    if(is_job, NULL, node) AS MaxRSSNode,
    if(is_job, NULL, 0) AS MaxRSSTask,
    if(is_job, NULL, 0) AS MaxPages,
    if(is_job, NULL, rss) AS MaxVMSize,
    if(is_job, NULL, disk) AS AveDiskRead,
    if(is_job, NULL, disk) AS AveDiskWrite,
    if(is_job, NULL, disk) AS MaxDiskRead,
    if(is_job, NULL, disk) AS MaxDiskWrite,
    NULL AS "Comment",
    energy_j AS ConsumedEnergyRaw
FROM records
ORDER BY i, step
