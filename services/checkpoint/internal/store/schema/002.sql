-- Each append's row stays here until its task has ended.
ALTER TABLE events RENAME TO recent_events;
ALTER INDEX events_pkey RENAME TO recent_events_pkey;

-- Then it comes here, joined with its neighbours and compressed together with them.
CREATE TABLE packed_events (LIKE recent_events INCLUDING ALL) WITH (toast_tuple_target = 8160);

CREATE VIEW events AS SELECT * FROM packed_events UNION ALL SELECT * FROM recent_events;

-- Tasks that have ended and may have recent events. The index is not unique, so that no append waits for a repack.
CREATE TABLE repacks (task bigint NOT NULL);
CREATE INDEX repacks_task ON repacks (task);
INSERT INTO repacks SELECT key FROM tasks WHERE ended_at IS NOT NULL;

-- Their signatures change.
DROP FUNCTION IF EXISTS append, judge_refusal, trim_deleted, finish_call;
