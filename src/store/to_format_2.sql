-- Format 1 has no sites, host samples, pauses, event calls or samples of counters.

ALTER TABLE label ADD COLUMN detail;
ALTER TABLE variant ADD COLUMN site;
ALTER TABLE host_call ADD COLUMN site;
ALTER TABLE memory_event ADD COLUMN site;

CREATE TABLE site (id INTEGER PRIMARY KEY, parent, label);
CREATE TABLE host_sample (id INTEGER PRIMARY KEY, start, duration, thread, site, is_running, context);
CREATE TABLE pause (id INTEGER PRIMARY KEY, start, duration, kind, thread, site, reason, context);
CREATE TABLE event_call (id INTEGER PRIMARY KEY, time, action, thread, event, stream);
CREATE TABLE counter_sample (id INTEGER PRIMARY KEY, start, duration, device, dram, issue, tensor, fp64, l1, sm_active);

UPDATE part SET json = json_insert(json, '$.site', 0, '$.host_sample', 0, '$.pause', 0, '$.event_call', 0)
WHERE name = 'counts';
