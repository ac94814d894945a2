-- Format version 2. These tables are private; views.sql is the stable interface.
--
-- In every table below `layer`, a row's id is (layer id - 1) * 2^32 + its number within the layer,
-- and a reference to another row is that row's number. So a layer is one range of ids in each table,
-- events are in order of time, and no table here needs an index.
-- Columns marked "derived", and all of derived.sql, are not read when the layer's derived_version is not today's.

CREATE TABLE session_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE failure (id INTEGER PRIMARY KEY, phase TEXT NOT NULL, error TEXT NOT NULL);
CREATE TABLE layer (id INTEGER PRIMARY KEY, info TEXT NOT NULL, derived_version INTEGER NOT NULL);
-- Small things of a layer as JSON. Always: devices, threads, totals, stated, api, counts. Where it has any: tolls, pools,
-- readings, messages. Derived: overview, profile, and any outline and collectives.
CREATE TABLE part (layer INTEGER NOT NULL, name TEXT NOT NULL, json TEXT NOT NULL, PRIMARY KEY (layer, name));

CREATE TABLE kernel (id INTEGER PRIMARY KEY, name, mangled, /* derived */ key, short, class);
CREATE TABLE label (id INTEGER PRIMARY KEY, kind, name, shapes, types, detail);
CREATE TABLE site (id INTEGER PRIMARY KEY, parent, label);
CREATE TABLE variant (
    id INTEGER PRIMARY KEY, kind, kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z,
    registers, static_shared, dynamic_shared, copy_kind, pageable, bytes, scope, site);
CREATE TABLE lane (id INTEGER PRIMARY KEY, pid, device, stream);

-- `lead` is the time from the start of the launch call to the start of the work.
CREATE TABLE work (
    id INTEGER PRIMARY KEY, start, duration, lead, call_ns, thread, correlation, variant, lane, /* derived */ context);
CREATE TABLE host_range (id INTEGER PRIMARY KEY, start, duration, label, thread, /* derived */ context);
CREATE TABLE host_call (id INTEGER PRIMARY KEY, start, duration, kind, thread, /* derived */ context, site);
CREATE TABLE memory_event (
    id INTEGER PRIMARY KEY, time, is_alloc, kind, address, bytes, device, thread, /* derived */ context, site);
CREATE TABLE host_sample (id INTEGER PRIMARY KEY, start, duration, thread, site, is_running, /* derived */ context);
CREATE TABLE pause (id INTEGER PRIMARY KEY, start, duration, kind, thread, site, reason, /* derived */ context);
CREATE TABLE event_call (id INTEGER PRIMARY KEY, time, action, thread, event, stream);

CREATE TABLE profiled (id INTEGER PRIMARY KEY, variant, device, invocations, rules, counters, bound);
CREATE TABLE metric_name (id INTEGER PRIMARY KEY, section, name, unit);
CREATE TABLE metric (id INTEGER PRIMARY KEY, profiled, name, value, text);
-- Loads are in hundredths of a percent.
CREATE TABLE counter_sample (id INTEGER PRIMARY KEY, start, duration, device, dram, issue, tensor, fp64, l1, sm_active);
