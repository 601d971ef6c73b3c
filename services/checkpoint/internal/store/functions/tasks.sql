-- The rows that hold a task's events after p_after, oldest first, its ancestors' included. A row's events past
-- `upto` are not the task's. If it stops at p_events or p_bytes with more to read, its last row has no data.
CREATE OR REPLACE FUNCTION read_events(p_task bigint, p_after bigint, p_stream text, p_events integer, p_bytes integer)
RETURNS TABLE (upto bigint, last_seq bigint, first_index bigint, stream text, data bytea) LANGUAGE plpgsql STABLE
-- A sort would read all of a long journal for each page of it.
SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    v_source bigint;
    e record;
BEGIN
    FOR v_source, upto IN
        SELECT p.source, p.upto FROM prefixes p WHERE p.task = p_task AND p.upto > p_after
        UNION ALL SELECT p_task, 9223372036854775807 ORDER BY 1
    LOOP
        FOR e IN
            SELECT * FROM events r WHERE r.task = v_source AND r.last_seq > p_after AND (p_stream = '' OR r.stream = p_stream)
            ORDER BY r.last_seq
        LOOP
            EXIT WHEN e.last_seq - e.count >= upto;
            last_seq := e.last_seq;
            first_index := e.first_index;
            stream := e.stream;
            data := CASE WHEN p_events > 0 AND p_bytes > 0 THEN e.data END;
            RETURN NEXT;
            IF data IS NULL THEN
                RETURN;
            END IF;
            p_events := p_events - (least(e.last_seq, upto) - greatest(e.last_seq - e.count, p_after));
            p_bytes := p_bytes - e.size;
        END LOOP;
    END LOOP;
END $$;

-- Stores a task. Its outcome is 'created', 'repeat' (of this very call), 'earlier' (the request id named the
-- task `found_id`), 'conflict' (another tenant has the id), 'no parent', 'past the end' or 'pruned'.
CREATE OR REPLACE FUNCTION create_task(
    p_id text, p_tenant text, p_request_hash bytea, p_labels bytea[], p_traceparent text, p_caller_traceparent text,
    p_origin bytea, p_summary bytea, p_mails bytea[], p_snapshots bytea[], p_tokens bigint[], p_cost float8, p_unpriced boolean,
    p_parent text, p_cut bigint, p_submitter text, OUT outcome text, OUT found_id text, OUT signals text[]) LANGUAGE plpgsql AS $$
DECLARE
    v_task bigint;
    v_lineage bigint;
    v_lineage_id text := p_id;
    v_parent bigint;
    v_parent_seq bigint;
    v_pruned bigint := 0;
    v_restored boolean := false;
BEGIN
    IF p_request_hash IS NOT NULL THEN
        SELECT 'earlier', (SELECT id FROM heads WHERE task = key) INTO outcome, found_id FROM tasks
        WHERE tenant = p_tenant AND request_hash = p_request_hash;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    found_id := p_id;
    SELECT CASE WHEN tenant = p_tenant THEN 'repeat' ELSE 'conflict' END INTO outcome FROM named_tasks WHERE id = p_id;
    IF FOUND THEN
        RETURN;
    END IF;
    IF p_parent IS NOT NULL THEN
        SELECT task, last_seq INTO v_parent, v_parent_seq FROM heads WHERE id = p_parent FOR NO KEY UPDATE;
        SELECT lineage, lineage_id, pruned_before_seq, restored INTO v_lineage, v_lineage_id, v_pruned, v_restored
        FROM tasks WHERE key = v_parent AND tenant = p_tenant;
        outcome := CASE WHEN NOT FOUND THEN 'no parent' WHEN p_cut > v_parent_seq THEN 'past the end' WHEN p_cut < v_pruned THEN 'pruned' END;
        IF outcome IS NOT NULL THEN
            RETURN;
        END IF;
    END IF;

    -- A twin on another replica makes one of these inserts fail. The retry then finds its task.
    v_task := nextval('tasks_key_seq');
    INSERT INTO tasks (key, lineage, lineage_id, tenant, state, request_hash, labels, traceparent, caller_traceparent, origin, summary,
        submitted_by, pruned_before_seq, restored)
    OVERRIDING SYSTEM VALUE
    VALUES (v_task, coalesce(v_lineage, v_task), v_lineage_id, p_tenant, 1, p_request_hash, p_labels, p_traceparent, p_caller_traceparent, p_origin, p_summary,
        p_submitter, v_pruned, v_restored);
    INSERT INTO heads (id, task, last_seq, input, output, cache_read, cache_write, steps, cost_usd, unpriced)
    VALUES (p_id, v_task, p_cut, p_tokens[1], p_tokens[2], p_tokens[3], p_tokens[4], p_tokens[5], p_cost, p_unpriced);
    INSERT INTO streams (task, name, queue, mail_count, queued_at)
    VALUES (v_task, 'pipeline', 'pipeline', coalesce(cardinality(p_mails), 0), clock_timestamp());
    INSERT INTO letters (task, stream, number, mail)
    SELECT v_task, 'pipeline', number, coalesce(mail, '') FROM unnest(p_mails) WITH ORDINALITY m (mail, number);
    IF p_snapshots IS NOT NULL THEN
        INSERT INTO pins (task, seq, tenant, snapshot) SELECT v_task, 0, p_tenant, unnest(p_snapshots) ON CONFLICT DO NOTHING;
    END IF;

    IF p_parent IS NOT NULL THEN
        INSERT INTO prefixes (task, source, upto)
        SELECT v_task, source, least(upto, p_cut) FROM prefixes WHERE task = v_parent UNION ALL SELECT v_task, v_parent, p_cut;
        INSERT INTO streams AS old (task, name, queue, epoch, next_index)
        SELECT v_task, s.name, s.queue, s.epoch, shared.next_index
        FROM (SELECT e.stream, max(e.first_index + e.count - greatest(e.last_seq - p.upto, 0)) AS next_index
              FROM prefixes p, LATERAL (SELECT * FROM events WHERE task = p.source AND last_seq - count < p.upto OFFSET 0) e
              WHERE p.task = v_task GROUP BY e.stream) shared
        JOIN streams s ON s.task = v_parent AND s.name = shared.stream
        ON CONFLICT (task, name) DO UPDATE SET epoch = excluded.epoch, next_index = excluded.next_index;
    END IF;
    outcome := 'created';
    signals := ARRAY['work', 'pipeline', 'pipeline', p_traceparent];
END $$;

-- Removes a task that has ended, and leaves its history for trim_deleted. With p_ended_before it spares one that
-- ended since, or that has mail which may resume it. Its outcome is 'ok', 'missing' or 'active'.
CREATE OR REPLACE FUNCTION delete_task(p_tenant text, p_id text, p_ended_before timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_task bigint;
    t record;
BEGIN
    SELECT task INTO v_task FROM heads WHERE id = p_id FOR UPDATE;
    SELECT lineage, ended_at INTO t FROM tasks WHERE key = v_task AND tenant = p_tenant;
    IF NOT FOUND THEN
        RETURN 'missing';
    ELSIF t.ended_at IS NULL OR t.ended_at >= p_ended_before
        OR (p_ended_before IS NOT NULL AND EXISTS (SELECT FROM letters WHERE task = v_task AND stream = 'pipeline')) THEN
        RETURN 'active';
    END IF;
    DELETE FROM heads WHERE task = v_task;
    DELETE FROM tasks WHERE key = v_task;
    DELETE FROM streams WHERE task = v_task;
    DELETE FROM letters WHERE task = v_task;
    DELETE FROM mail_keys WHERE task = v_task;
    DELETE FROM offers WHERE task = v_task;
    -- This waits for a repack in progress, whose rows a trim would otherwise miss.
    DELETE FROM repacks WHERE task = v_task;
    INSERT INTO deleted (task, lineage) VALUES (v_task, t.lineage);
    RETURN 'ok';
END $$;

-- Cuts the history of one deleted task, and of its deleted ancestors, down to what forks still read. A row that
-- holds a fork's cut is deleted too, and returned: the caller puts back its events up to `cut`, in the same transaction.
CREATE OR REPLACE FUNCTION trim_deleted(p_task bigint) RETURNS TABLE (cut bigint, split recent_events) LANGUAGE plpgsql AS $$
DECLARE
    v_lineage bigint := (SELECT lineage FROM deleted WHERE task = p_task);
    v_sources bigint[];
    v_source bigint;
    v_upto bigint;
BEGIN
    -- One at a time in a line of forks, or two could each leave a prefix for the other's sake.
    PERFORM pg_advisory_xact_lock(2, hashint8(v_lineage));
    DELETE FROM deleted WHERE task = p_task;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    WITH gone AS (DELETE FROM prefixes WHERE task = p_task RETURNING source) SELECT array_agg(source) INTO v_sources FROM gone;
    FOREACH v_source IN ARRAY v_sources || p_task LOOP
        CONTINUE WHEN EXISTS (SELECT FROM tasks WHERE key = v_source);
        SELECT coalesce(max(upto), -1) INTO v_upto FROM prefixes WHERE source = v_source;
        RETURN QUERY SELECT v_upto, ROW(e.*)::recent_events FROM events e WHERE task = v_source AND last_seq > v_upto AND last_seq - count < v_upto;
        DELETE FROM recent_events WHERE task = v_source AND last_seq > v_upto;
        DELETE FROM packed_events WHERE task = v_source AND last_seq > v_upto;
        DELETE FROM pins WHERE task = v_source AND seq > v_upto;
    END LOOP;
    IF NOT EXISTS (SELECT FROM tasks WHERE key = v_lineage)
        AND NOT EXISTS (SELECT FROM tasks WHERE lineage = v_lineage AND lineage <> key) THEN
        DELETE FROM calls WHERE lineage = v_lineage;
    END IF;
END $$;
