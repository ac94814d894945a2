-- The stable SQL interface. Columns and views may be added, never removed or changed.
-- `x.id >> 32 << 32` is the base of the ids of x's layer. Views whose names begin with `_` are private.
-- A column's type in Parquet goes by its name: see export/parquet/view.rs.

CREATE VIEW meta AS SELECT key, value FROM session_meta;

CREATE VIEW failures AS SELECT phase, error FROM failure;

CREATE VIEW layers AS SELECT
    id, json_extract(info, '$.source') AS source, json_extract(info, '$.file') AS file,
    json_extract(info, '$.collected_at') AS collected_at, json_extract(info, '$.command') AS command_used,
    json_extract(info, '$.collection_secs') AS collection_secs, json_extract(info, '$.target_hash') AS target_hash,
    json_extract(info, '$.run') AS run, json_extract(info, '$.rank') AS rank,
    json_extract(info, '$.epoch_ns') AS epoch_ns
FROM layer;

CREATE VIEW warnings AS SELECT
    json_extract(w.value, '$.code') AS code, json_extract(w.value, '$.message') AS message,
    json_extract(w.value, '$.loses_data') AS loses_data, l.id AS layer_id
FROM layer l, json_each(l.info, '$.warnings') w;

CREATE VIEW devices AS SELECT
    json_extract(d.value, '$.index') AS device, json_extract(d.value, '$.name') AS name,
    json_extract(d.value, '$.uuid') AS uuid, json_extract(d.value, '$.sm_count') AS sm_count,
    json_extract(d.value, '$.memory_bytes') AS memory_bytes, p.layer AS layer_id
FROM part p, json_each(p.json) d WHERE p.name = 'devices';

-- Work that was queued before the trace began, and so is in no step. model/backlog.rs has the same rule.
CREATE VIEW _backlog AS SELECT w.id
FROM work w JOIN (SELECT min(id) AS id, lane, start, lead FROM work WHERE thread IS NOT NULL GROUP BY id >> 32, lane) f
    ON w.id >> 32 = f.id >> 32 AND w.lane = f.lane
WHERE w.thread IS NULL AND w.start >= f.start - f.lead AND w.start < f.start;

-- Work with its GPU and its step. These are subqueries, and no joins, so that a query pays only for those it names.
CREATE VIEW _work AS SELECT
    w.*, (SELECT name FROM step_kind WHERE id = (w.id >> 32 << 32) + (SELECT kind FROM segment WHERE id = w.segment_id)) AS step_kind,
    (SELECT step FROM segment WHERE id = w.segment_id) AS step, (SELECT state FROM segment WHERE id = w.segment_id) AS state
FROM (SELECT
    w.*, (w.id >> 32 << 32) + w.context AS site_id, (SELECT pid FROM lane WHERE id = (w.id >> 32 << 32) + w.lane) AS pid,
    (SELECT json_extract(p.json, '$[' || (l.device - 1) || '].index') FROM lane l, part p
     WHERE l.id = (w.id >> 32 << 32) + w.lane AND p.layer = (w.id >> 32) + 1 AND p.name = 'devices') AS device,
    (SELECT CASE WHEN w.start - w.lead < s.start + s.duration AND (w.thread IS NOT NULL OR w.id NOT IN _backlog) THEN s.id END
     FROM segment s
     WHERE s.id >> 32 = w.id >> 32 AND s.start <= w.start - w.lead
       AND s.pid = (SELECT pid FROM lane WHERE id = (w.id >> 32 << 32) + w.lane)
     ORDER BY s.start DESC, s.id DESC LIMIT 1) AS segment_id
FROM work w) w;

CREATE VIEW launches AS SELECT
    w.id, k.name AS kernel_name, w.duration / 1e3 AS duration_us,
    v.grid_x, v.grid_y, v.grid_z, v.block_x, v.block_y, v.block_z,
    (SELECT stream FROM lane WHERE id = (w.id >> 32 << 32) + w.lane) AS stream_id,
    w.start / 1e3 AS start_us, nullif(w.correlation, 0) AS correlation_id, (w.id >> 32) + 1 AS layer_id,
    w.start AS start_ns, w.duration AS duration_ns, k.short AS short_name, k.class,
    (SELECT l.name FROM context c JOIN label l ON l.id = (w.id >> 32 << 32) + coalesce(
         (SELECT n.label FROM numbered n
          WHERE n.family = (w.id >> 32 << 32) + c.region AND n.start <= w.start - w.lead
            AND n.pid = (SELECT pid FROM lane WHERE id = (w.id >> 32 << 32) + w.lane)
          ORDER BY n.start DESC LIMIT 1),
         c.region)
     WHERE c.id = (w.id >> 32 << 32) + w.context) AS region,
    (SELECT l.name FROM context c JOIN label l ON l.id = (w.id >> 32 << 32) + c.operator
     WHERE c.id = (w.id >> 32 << 32) + w.context) AS operator,
    (SELECT l.name FROM context c JOIN label l ON l.id = (w.id >> 32 << 32) + c.module
     WHERE c.id = (w.id >> 32 << 32) + w.context) AS module,
    (SELECT l.name FROM context c JOIN label l ON l.id = (w.id >> 32 << 32) + c.source_line
     WHERE c.id = (w.id >> 32 << 32) + w.context) AS source_line,
    w.device, w.pid, w.segment_id, w.step_kind, w.step, w.state, w.site_id
FROM _work w
CROSS JOIN variant v ON v.id = (w.id >> 32 << 32) + w.variant
CROSS JOIN kernel k ON k.id = (w.id >> 32 << 32) + v.kernel;

CREATE VIEW kernels AS SELECT
    k.name AS kernel_name, k.short AS short_name, k.class, sum(t.count) AS launches, sum(t.total_ns) AS total_ns,
    (k.id >> 32) + 1 AS layer_id
FROM tally t
CROSS JOIN variant v ON v.id = (t.id >> 32 << 32) + t.variant
CROSS JOIN kernel k ON k.id = (t.id >> 32 << 32) + v.kernel
GROUP BY k.id;

-- The launches of class `comm`, with what they send where the recording says.
CREATE VIEW collectives AS
WITH sent AS MATERIALIZED (
    SELECT ((p.layer - 1) << 32) + json_extract(m.value, '$[0]') AS variant,
        json_extract(m.value, '$[1].operation') AS operation, json_extract(m.value, '$[1].bytes') AS bytes,
        json_extract(m.value, '$[1].group.name') AS name, json_extract(m.value, '$[1].group.description') AS description,
        json_extract(m.value, '$[1].group.ranks') AS ranks, json_extract(m.value, '$[1].group.size') AS size,
        json_extract(m.value, '$[2]') AS bus_factor
    FROM part p, json_each(p.json) m WHERE p.name = 'messages')
SELECT
    w.id, k.name AS kernel_name, k.short AS short_name, w.start AS start_ns, w.duration AS duration_ns,
    s.operation, s.bytes, s.name AS group_name, s.description AS group_description, s.ranks AS group_ranks,
    s.size AS group_size, 1.0 * nullif(s.bytes, 0) / w.duration AS algorithm_gb_s,
    s.bus_factor * nullif(s.bytes, 0) / w.duration AS bus_gb_s, (w.id >> 32) + 1 AS layer_id,
    w.device, w.pid, w.segment_id, w.step_kind, w.step, w.state, w.site_id
FROM _work w
CROSS JOIN variant v ON v.id = (w.id >> 32 << 32) + w.variant
CROSS JOIN kernel k ON k.id = (w.id >> 32 << 32) + v.kernel
LEFT JOIN sent s ON s.variant = v.id + 0
WHERE k.class = 'comm';

CREATE VIEW transfers AS SELECT
    w.id, v.copy_kind AS kind, v.bytes, w.duration / 1e3 AS duration_us, w.start / 1e3 AS start_us,
    (SELECT stream FROM lane WHERE id = (w.id >> 32 << 32) + w.lane) AS stream_id, (w.id >> 32) + 1 AS layer_id,
    w.start AS start_ns, w.duration AS duration_ns, v.pageable,
    w.device, w.pid, w.segment_id, w.step_kind, w.step, w.state, w.site_id
FROM _work w
CROSS JOIN variant v ON v.id = (w.id >> 32 << 32) + w.variant
WHERE v.kind = 'transfer';

CREATE VIEW metrics AS SELECT
    k.name AS kernel_name,
    json_extract(p.counters, '$.occupancy_pct') AS occupancy_pct,
    json_extract(p.counters, '$.compute_throughput_pct') AS compute_throughput_pct,
    json_extract(p.counters, '$.memory_throughput_pct') AS memory_throughput_pct,
    json_extract(p.counters, '$.registers_per_thread') AS registers_per_thread,
    json_extract(p.counters, '$.shared_mem_static_bytes') AS shared_mem_static_bytes,
    json_extract(p.counters, '$.shared_mem_dynamic_bytes') AS shared_mem_dynamic_bytes,
    json_extract(p.counters, '$.l2_hit_rate_pct') AS l2_hit_rate_pct,
    json_extract(p.counters, '$.achieved_bandwidth_gb_s') AS achieved_bandwidth_gb_s,
    json_extract(p.counters, '$.peak_bandwidth_gb_s') AS peak_bandwidth_gb_s,
    p.bound AS boundedness, (p.id >> 32) + 1 AS layer_id,
    p.id, json_extract(p.counters, '$.duration_ns') AS duration_ns, p.rules
FROM profiled p
CROSS JOIN variant v ON v.id = (p.id >> 32 << 32) + p.variant
CROSS JOIN kernel k ON k.id = (p.id >> 32 << 32) + v.kernel;

CREATE VIEW metric_values AS SELECT
    (m.id >> 32 << 32) + m.profiled AS metrics_id, n.section, n.name, n.unit, m.value, m.text, (m.id >> 32) + 1 AS layer_id
FROM metric m
CROSS JOIN metric_name n ON n.id = (m.id >> 32 << 32) + m.name;

-- A row per operator and input shape. gpu_time_us is the work whose innermost operator it is.
CREATE VIEW ops AS SELECT
    l.id, l.name, (SELECT name FROM label WHERE id = (l.id >> 32 << 32) + host.module) AS module_path,
    coalesce(host.ns, stated.host_ns) / 1e3 AS cpu_time_us, coalesce(stated.gpu_ns, gpu.ns, 0) / 1e3 AS gpu_time_us,
    l.shapes AS input_shapes, (l.id >> 32) + 1 AS layer_id, host.calls
FROM label l
LEFT JOIN (
    SELECT (c.id >> 32 << 32) + c.label AS label, sum(v.host_ns) AS ns, sum(v.calls) AS calls,
           CASE WHEN min(c.module) = max(c.module) THEN min(c.module) END AS module
    FROM visit v CROSS JOIN context c ON c.id = (v.id >> 32 << 32) + v.context GROUP BY 1) host ON host.label = l.id
LEFT JOIN (
    SELECT (c.id >> 32 << 32) + c.operator AS label, sum(t.total_ns) AS ns
    FROM tally t CROSS JOIN context c ON c.id = (t.id >> 32 << 32) + t.context GROUP BY 1) gpu ON gpu.label = l.id
LEFT JOIN (
    SELECT ((p.layer - 1) << 32) + json_extract(s.value, '$.label') AS label,
           sum(json_extract(s.value, '$.host_ns')) AS host_ns, sum(json_extract(s.value, '$.gpu_ns')) AS gpu_ns
    FROM part p, json_each(p.json) s WHERE p.name = 'stated' GROUP BY 1) stated ON stated.label = l.id
WHERE l.kind = 'operator';

CREATE VIEW op_kernel_map AS SELECT (w.id >> 32 << 32) + c.operator AS op_id, k.name AS kernel_name, w.id AS launch_id
FROM work w
CROSS JOIN context c ON c.id = (w.id >> 32 << 32) + w.context
CROSS JOIN variant v ON v.id = (w.id >> 32 << 32) + w.variant
CROSS JOIN kernel k ON k.id = (w.id >> 32 << 32) + v.kernel
WHERE c.operator IS NOT NULL;

CREATE VIEW allocations AS SELECT
    id, CASE WHEN is_alloc THEN 'alloc' ELSE 'free' END AS op, address, bytes, time / 1e3 AS start_us,
    NULL AS stream_id, (id >> 32) + 1 AS layer_id, kind
FROM memory_event;

CREATE VIEW regions AS SELECT
    r.id, l.name, r.start / 1e3 AS start_us, r.duration / 1e3 AS duration_us, (r.id >> 32) + 1 AS layer_id,
    r.start AS start_ns, r.duration AS duration_ns
FROM host_range r
CROSS JOIN label l ON l.id = (r.id >> 32 << 32) + r.label
WHERE l.kind = 'region';

-- `kind` is NULL for what is no step: loading, compiling, and time that was not recorded.
CREATE VIEW segments AS SELECT
    s.id, (SELECT name FROM step_kind WHERE id = (s.id >> 32 << 32) + s.kind) AS kind, s.state, s.pid,
    s.start AS start_ns, s.duration AS duration_ns, s.gpu_ns, s.launches, s.syncs, (s.id >> 32) + 1 AS layer_id, s.step
FROM segment s;

-- What the driver said of a card. `throttle_reasons` has NVML's bits.
CREATE VIEW readings AS SELECT
    json_extract(r.value, '$.time') AS time_ns,
    (SELECT json_extract(d.json, '$[' || (json_extract(r.value, '$.device') - 1) || '].index')
     FROM part d WHERE d.layer = p.layer AND d.name = 'devices') AS device,
    json_extract(r.value, '$.sm_mhz') AS sm_mhz, json_extract(r.value, '$.memory_mhz') AS memory_mhz,
    json_extract(r.value, '$.power_w') AS power_w, json_extract(r.value, '$.temperature_c') AS temperature_c,
    json_extract(r.value, '$.reasons') AS throttle_reasons,
    json_extract(r.value, '$.neighbours.count') AS other_processes, p.layer AS layer_id
FROM part p, json_each(p.json) r WHERE p.name = 'readings';

-- The mean loads of a whole card, in percent of each unit's peak.
CREATE VIEW counter_samples AS SELECT
    s.start AS start_ns, s.duration AS duration_ns,
    (SELECT json_extract(d.json, '$[' || (s.device - 1) || '].index')
     FROM part d WHERE d.layer = (s.id >> 32) + 1 AND d.name = 'devices') AS device,
    s.dram / 1e2 AS dram_pct, s.issue / 1e2 AS issue_pct, s.tensor / 1e2 AS tensor_pct, s.fp64 / 1e2 AS fp64_pct,
    s.l1 / 1e2 AS l1_pct, s.sm_active / 1e2 AS sm_active_pct, (s.id >> 32) + 1 AS layer_id
FROM counter_sample s;

-- A tree of what was open at a call. A row is one level: a region, a frame, a module or an operator. The root has no name.
CREATE VIEW sites AS SELECT
    c.id, CASE WHEN c.label IS NOT NULL THEN (c.id >> 32 << 32) + c.parent END AS parent_id,
    (SELECT kind FROM label WHERE id = (c.id >> 32 << 32) + c.label) AS kind,
    (SELECT name FROM label WHERE id = (c.id >> 32 << 32) + c.label) AS name,
    (SELECT shapes FROM label WHERE id = (c.id >> 32 << 32) + c.operator) AS input_shapes,
    (SELECT name FROM label WHERE id = (c.id >> 32 << 32) + c.operator) AS operator,
    (SELECT name FROM label WHERE id = (c.id >> 32 << 32) + c.module) AS module,
    (SELECT name FROM label WHERE id = (c.id >> 32 << 32) + c.source_line) AS source_line,
    (c.id >> 32) + 1 AS layer_id
FROM context c;
