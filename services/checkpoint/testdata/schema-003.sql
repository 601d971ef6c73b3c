SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.append(p_ids text[], p_streams text[], p_epochs bigint[], p_numbers bigint[], p_indexes bigint[], p_counts integer[], p_sizes integer[], p_data bytea[], p_reads bigint[], p_progress boolean[], p_tokens bigint[], p_costs double precision[], p_unpriced boolean[], p_snapshots bytea[], p_mail_streams text[], p_mail_queues text[], p_mails bytea[], p_summary bytea, p_state smallint, p_offer text, p_meter boolean, p_release boolean, p_runnable boolean, p_wake timestamp with time zone, OUT applied boolean, OUT has_mail boolean, OUT signals text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    e record := append_events(p_ids, p_streams, p_epochs, p_numbers, p_indexes, p_counts, p_sizes, p_data, p_reads, p_progress,
        p_tokens, p_costs, p_unpriced);
    v_task bigint := e.task_keys[1];
    v_stream text := p_streams[1];
    v_queue text;
BEGIN
    applied := e.applied IS NOT NULL;
    has_mail := coalesce(e.have_mail[1], false);
    IF NOT applied THEN
        RETURN;
    END IF;
    IF p_reads[1] > 0 THEN
        DELETE FROM letters WHERE task = v_task AND stream = v_stream AND number <= p_reads[1];
    END IF;
    IF p_snapshots IS NOT NULL THEN
        INSERT INTO pins (task, seq, tenant, snapshot)
        SELECT v_task, e.seqs_before[1], tenant, unnest(p_snapshots) FROM tasks WHERE key = v_task ON CONFLICT DO NOTHING;
    END IF;
    IF p_summary IS NOT NULL THEN
        -- States from 5 up are ends.
        UPDATE tasks SET summary = p_summary, state = coalesce(p_state, state),
            ended_at = CASE WHEN coalesce(p_state, state) >= 5 THEN coalesce(ended_at, now()) END
        WHERE key = v_task;
        IF p_state >= 5 THEN
            INSERT INTO repacks (task) VALUES (v_task);
        END IF;
    END IF;
    IF p_meter THEN
        INSERT INTO tenant_usage AS u
        SELECT tenant, date_trunc('month', now() AT TIME ZONE 'UTC'),
            p_tokens[1], p_tokens[2], p_tokens[3], p_tokens[4], p_tokens[5], p_costs[1], p_unpriced[1]
        FROM tasks WHERE key = v_task
        ON CONFLICT (tenant, month) DO UPDATE SET
            input = u.input + excluded.input, output = u.output + excluded.output,
            cache_read = u.cache_read + excluded.cache_read, cache_write = u.cache_write + excluded.cache_write,
            steps = u.steps + excluded.steps, cost_usd = u.cost_usd + excluded.cost_usd, unpriced = u.unpriced OR excluded.unpriced;
    END IF;
    IF p_offer IS NOT NULL THEN
        INSERT INTO offers (task, stream, tenant, agent, free_at)
        SELECT v_task, v_stream, tenant, nullif(p_offer, ''), now() FROM tasks WHERE key = v_task
        ON CONFLICT (task, stream) DO UPDATE SET agent = excluded.agent, taken = false, free_at = excluded.free_at;
        IF p_offer <> '' THEN
            signals := signals || ARRAY['offer', v_stream, '', ''];
        END IF;
    END IF;
    IF p_mails IS NOT NULL THEN
        FOR i IN 1 .. cardinality(p_mails) LOOP
            signals := signals || deliver(v_task, p_mail_streams[i], p_mail_queues[i], p_mails[i]);
            has_mail := has_mail OR p_mail_streams[i] = v_stream;
        END LOOP;
    END IF;
    IF p_release THEN
        p_runnable := (p_runnable IS NOT NULL AND (p_runnable OR has_mail)) OR coalesce(p_wake <= clock_timestamp(), false);
        UPDATE streams SET
            owner = NULL, claim_key = NULL, takeover = false, crashes = 0,
            releases = ARRAY[p_epochs[1], p_numbers[1]] || releases[1:14],
            queued_at = CASE WHEN p_runnable THEN clock_timestamp() END,
            wake_at = CASE WHEN NOT p_runnable THEN p_wake END
        WHERE task = v_task AND name = v_stream RETURNING queue INTO v_queue;
        IF p_runnable THEN
            signals := signals || work_signal(v_task, v_stream, v_queue);
        END IF;
    END IF;
END $$;
CREATE FUNCTION public.append_events(p_ids text[], p_streams text[], p_epochs bigint[], p_numbers bigint[], p_indexes bigint[], p_counts integer[], p_sizes integer[], p_data bytea[], p_reads bigint[], p_progress boolean[], p_tokens bigint[], p_costs double precision[], p_unpriced boolean[], OUT applied integer[], OUT have_mail boolean[], OUT task_keys bigint[], OUT seqs_before bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_heads tid[];
BEGIN
    SELECT array_agg(h.task), array_agg(h.last_seq), array_agg(h.ctid) INTO task_keys, seqs_before, v_heads
    FROM unnest(p_ids) wanted LEFT JOIN LATERAL (SELECT task, last_seq, ctid FROM heads WHERE id = wanted FOR NO KEY UPDATE) h ON true;
    -- Joins on ctid leave the planner one way to go. They miss a row that changes meanwhile, so whatever updates an owned
    -- stream has to hold its task's lock, or take the stream from its owner.
    WITH accepted AS (
        UPDATE streams s SET
            number = p_numbers[n],
            next_index = next_index + p_counts[n],
            mail_read = greatest(mail_read, least(p_reads[n], mail_count)),
            crashes = CASE WHEN p_progress[n] THEN 0 ELSE crashes END
        FROM (SELECT unnest(p_streams) AS stream, generate_series(1, cardinality(p_streams)) AS n) asked
        WHERE s.ctid = (SELECT ctid FROM streams WHERE task = task_keys[n] AND name = asked.stream)
            AND (owner IS NULL) IS FALSE
            AND epoch = p_epochs[n] AND number = p_numbers[n] - 1 AND (next_index = p_indexes[n] OR p_counts[n] = 0)
        RETURNING n, s.name, mail_count > mail_read AS has_mail
    ), counted AS (
        UPDATE heads SET
            last_seq = last_seq + p_counts[n], updated_at = now(),
            input = input + p_tokens[5 * n - 4], output = output + p_tokens[5 * n - 3], cache_read = cache_read + p_tokens[5 * n - 2],
            cache_write = cache_write + p_tokens[5 * n - 1], steps = steps + p_tokens[5 * n],
            estimated_requests = estimated_requests + coalesce(p_tokens[5 * cardinality(p_ids) + n], 0),
            cost_usd = cost_usd + p_costs[n], unpriced = unpriced OR p_unpriced[n]
        FROM accepted WHERE heads.ctid = v_heads[n]
    ), stored AS (
        INSERT INTO recent_events (task, last_seq, first_index, count, size, stream, data)
        SELECT task_keys[n], seqs_before[n] + p_counts[n], p_indexes[n], p_counts[n], p_sizes[n], name, p_data[n]
        FROM accepted WHERE p_counts[n] > 0
    )
    SELECT array_agg(n), array_agg(has_mail) INTO applied, have_mail FROM accepted;
END $$;
CREATE FUNCTION public.claim(p_id text, p_stream text, p_incarnation text, p_key text) RETURNS TABLE(alive boolean, tenant text, epoch bigint, next_index bigint, takeover boolean, crashes integer, traceparent text, caller_traceparent text, lineage_id text, state smallint, last_seq bigint, numbers bigint[], mails bytea[])
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_column
DECLARE
    v_task bigint;
    v_seq bigint;
BEGIN
    SELECT task, last_seq INTO v_task, v_seq FROM heads WHERE id = p_id FOR NO KEY UPDATE;
    -- A claim that races its process's end is undone by the next sweep.
    IF NOT EXISTS (SELECT FROM processes WHERE incarnation = p_incarnation AND ending IS NULL) THEN
        RETURN QUERY SELECT false, '', 0::bigint, 0::bigint, false, 0, '', '', '', 0::smallint, 0::bigint, NULL::bigint[], NULL::bytea[];
        RETURN;
    END IF;
    UPDATE streams SET owner = p_incarnation, claim_key = p_key, epoch = epoch + 1, number = 0, queued_at = NULL
    WHERE task = v_task AND name = p_stream AND (queued_at IS NULL) IS FALSE;
    RETURN QUERY
    SELECT true, t.tenant, s.epoch, s.next_index, s.takeover, s.crashes,
        t.traceparent, t.caller_traceparent, t.lineage_id, t.state, v_seq, i.numbers, i.mails
    FROM streams s, tasks t, inbox(v_task, p_stream, 0) i
    WHERE s.task = v_task AND s.name = p_stream AND s.claim_key = p_key AND (s.owner = p_incarnation) IS TRUE AND t.key = v_task;
END $$;
CREATE FUNCTION public.claim_call(p_id text, p_stream text, p_epoch bigint, p_call text, p_incarnation text, p_fingerprint bytea, p_approved boolean, p_take_over_from text, p_context bytea, p_look_only boolean, p_targets text[], p_abandoned text[], p_repeatable boolean, OUT call_state text, OUT call_result bytea, OUT call_holder text, OUT call_context bytea, OUT known_dead boolean, OUT dropped_address text, OUT earlier_id text, OUT earlier_doubt text, OUT earlier_identical boolean, OUT earlier_context bytea) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_task bigint;
    t record;
    c calls;
    p processes;
    v_seq bigint;
    e record;
BEGIN
    call_holder := '';
    earlier_id := '';
    earlier_doubt := '';
    earlier_identical := false;
    known_dead := false;
    dropped_address := '';
    SELECT task, last_seq INTO v_task, v_seq FROM heads WHERE id = p_id FOR NO KEY UPDATE;
    SELECT lineage, tenant, restored INTO t FROM tasks WHERE key = v_task AND (p_look_only OR (
        EXISTS (SELECT FROM streams WHERE task = v_task AND name = p_stream AND epoch = p_epoch AND (owner IS NULL) IS FALSE)
        AND EXISTS (SELECT FROM processes WHERE incarnation = p_incarnation AND ending IS NULL)));
    IF NOT FOUND THEN
        call_state := 'FENCED';
        RETURN;
    END IF;
    SELECT * INTO c FROM calls WHERE lineage = t.lineage AND id = p_call FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        IF p_look_only THEN
            call_state := 'UNSPECIFIED';
            RETURN;
        END IF;
        IF NOT p_repeatable THEN
            -- Attempts that run side by side cannot name each other's later sessions.
            IF '*' = ANY (p_abandoned) THEN
                p_abandoned := ARRAY(SELECT name FROM streams WHERE task = v_task AND name <> p_stream);
            END IF;
            SELECT * INTO e FROM earlier_call(t.lineage, v_task, p_abandoned, p_fingerprint, p_targets);
            IF FOUND AND NOT p_approved THEN
                SELECT 'NEEDS_APPROVAL', e.id, e.doubt, e.identical, e.context
                INTO call_state, earlier_id, earlier_doubt, earlier_identical, earlier_context;
                RETURN;
            ELSIF t.restored AND NOT p_approved THEN
                SELECT 'NEEDS_APPROVAL', 'RESTORED' INTO call_state, earlier_doubt;
                RETURN;
            ELSIF FOUND AND e.identical THEN
                UPDATE calls SET repeated_in = repeated_in || v_task WHERE lineage = t.lineage AND id = e.id;
            END IF;
        END IF;
        INSERT INTO calls (lineage, id, tenant, holder, fingerprint, context, task, stream, seq, targets)
        VALUES (t.lineage, p_call, t.tenant, p_incarnation, p_fingerprint, p_context, v_task, p_stream, v_seq, p_targets);
        call_state := 'CLAIMED';
        call_holder := p_incarnation;
        call_context := p_context;
        RETURN;
    END IF;
    call_result := c.result;
    call_holder := c.holder;
    call_context := c.context;
    SELECT * INTO p FROM processes WHERE incarnation = c.holder;
    known_dead := coalesce(p.ending IN ('left', 'replaced'), false);
    IF c.finished THEN
        call_state := 'FINISHED';
    ELSIF FOUND AND p.ending IS NULL THEN
        call_state := CASE WHEN c.holder = p_incarnation THEN 'CLAIMED' ELSE 'RUNNING' END;
    ELSIF c.holder = p_take_over_from AND NOT p_look_only THEN
        UPDATE calls SET holder = p_incarnation, context = coalesce(p_context, context)
        WHERE lineage = t.lineage AND id = p_call RETURNING 'CLAIMED', holder, context, false
        INTO call_state, call_holder, call_context, known_dead;
    ELSE
        call_state := 'INTERRUPTED';
        dropped_address := CASE WHEN p.ending = 'dropped' THEN p.address ELSE '' END;
    END IF;
END $$;
CREATE FUNCTION public.create_task(p_id text, p_tenant text, p_request_hash bytea, p_labels bytea[], p_traceparent text, p_caller_traceparent text, p_origin bytea, p_summary bytea, p_mails bytea[], p_snapshots bytea[], p_tokens bigint[], p_cost double precision, p_unpriced boolean, p_parent text, p_cut bigint, p_submitter text, OUT outcome text, OUT found_id text, OUT signals text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.delete_task(p_tenant text, p_id text, p_ended_before timestamp with time zone) RETURNS text
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.deliver(p_task bigint, p_stream text, p_queue text, p_mail bytea) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
    s record;
BEGIN
    INSERT INTO streams AS old (task, name, queue, mail_count, queued_at) VALUES (p_task, p_stream, p_queue, 1, v_now)
    ON CONFLICT (task, name) DO UPDATE SET
        mail_count = old.mail_count + 1,
        wake_at = NULL,
        queued_at = CASE WHEN old.owner IS NULL THEN coalesce(old.queued_at, v_now) END
    RETURNING mail_count, owner, queue, queued_at INTO s;
    INSERT INTO letters (task, stream, number, mail) VALUES (p_task, p_stream, s.mail_count, coalesce(p_mail, ''));
    IF s.owner IS NOT NULL THEN
        RETURN ARRAY['mail', p_stream, s.owner, ''];
    ELSIF s.queued_at = v_now THEN
        RETURN work_signal(p_task, p_stream, s.queue);
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION public.earlier_call(p_lineage bigint, p_task bigint, p_abandoned text[], p_fingerprint bytea, p_targets text[]) RETURNS TABLE(id text, doubt text, identical boolean, context bytea)
    LANGUAGE sql STABLE
    AS $$
    SELECT c.id, c.doubt, (c.fingerprint = p_fingerprint) IS TRUE AS identical, c.context FROM (
        SELECT *, 'OUTCOME_UNKNOWN' AS doubt FROM calls
        WHERE lineage = p_lineage AND in_doubt
            AND (finished OR NOT EXISTS (SELECT FROM processes WHERE incarnation = holder AND ending IS NULL))
        UNION ALL
        SELECT own.*, 'ABANDONED' FROM unnest(p_abandoned) abandoned, LATERAL (
            SELECT * FROM calls WHERE -lineage = -p_lineage AND task = p_task AND stream = abandoned OFFSET 0) own
        UNION ALL
        SELECT other.*, CASE WHEN other.seq < shared.upto THEN 'ABANDONED' ELSE 'OTHER_FORK' END
        FROM (SELECT * FROM calls WHERE -lineage = -p_lineage AND task < p_task
              UNION ALL SELECT * FROM calls WHERE -lineage = -p_lineage AND task > p_task) other
        LEFT JOIN prefixes shared ON shared.task = p_task AND shared.source = other.task
        WHERE (other.seq < shared.upto) IS NOT TRUE OR other.stream = ANY (p_abandoned)
    ) c
    WHERE (p_task = ANY (c.repeated_in)) IS NOT TRUE AND (c.fingerprint = p_fingerprint OR EXISTS (
        SELECT FROM unnest(c.targets) theirs, unnest(p_targets) ours
        WHERE theirs LIKE replace(ours, '*', '%') OR ours LIKE replace(theirs, '*', '%')))
    ORDER BY identical DESC, c.doubt DESC, c.id LIMIT 1
$$;
CREATE FUNCTION public.finish_call(p_id text, p_call text, p_result bytea, p_unknown boolean, p_snapshot bytea) RETURNS SETOF bytea
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_task bigint;
    t record;
BEGIN
    SELECT task INTO v_task FROM heads WHERE id = p_id FOR NO KEY UPDATE;
    SELECT lineage, tenant INTO t FROM tasks WHERE key = v_task;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    INSERT INTO calls AS old (lineage, id, tenant, holder, finished, in_doubt, result, snapshot)
    VALUES (t.lineage, p_call, t.tenant, '', true, p_unknown, p_result, p_snapshot)
    ON CONFLICT (lineage, id) DO UPDATE SET finished = true, in_doubt = p_unknown, result = p_result, snapshot = p_snapshot
    WHERE NOT old.finished;
    IF FOUND THEN
        RETURN NEXT NULL;
    ELSE
        RETURN QUERY SELECT result FROM calls WHERE lineage = t.lineage AND id = p_call;
    END IF;
END $$;
CREATE FUNCTION public.inbox(p_task bigint, p_stream text, p_after bigint, OUT numbers bigint[], OUT mails bytea[]) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    SELECT array_agg(number ORDER BY number), array_agg(mail ORDER BY number) INTO numbers, mails
    FROM (SELECT number, mail, sum(length(mail)) OVER (ORDER BY number) - length(mail) AS before
          FROM letters WHERE task = p_task AND stream = p_stream AND number > p_after) l
    WHERE before < 8 << 20;
END $$;
CREATE FUNCTION public.judge_refusal(p_id text, p_stream text, p_epoch bigint, p_number bigint, OUT outcome text, OUT has_mail boolean, OUT signals text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_task bigint;
    s streams;
BEGIN
    SELECT task INTO v_task FROM heads WHERE id = p_id FOR NO KEY UPDATE;
    SELECT * INTO s FROM streams WHERE task = v_task AND name = p_stream FOR NO KEY UPDATE;
    outcome := 'lost';
    has_mail := coalesce(s.mail_count > s.mail_read, false);
    IF s.epoch = p_epoch AND s.owner IS NOT NULL THEN
        IF p_number <= s.number THEN
            outcome := 'repeat';
        ELSE
            -- A gap. The owner is told that it lost the lease, so it has to, or nobody would run the stream again.
            UPDATE streams SET owner = NULL, queued_at = clock_timestamp(), takeover = true, crashes = crashes + 1
            WHERE task = v_task AND name = p_stream;
            signals := work_signal(v_task, p_stream, s.queue);
        END IF;
    ELSIF EXISTS (SELECT FROM generate_series(1, cardinality(s.releases), 2) i
                  WHERE s.releases[i] = p_epoch AND s.releases[i + 1] >= p_number) THEN
        outcome := 'repeat';
    END IF;
END $$;
CREATE FUNCTION public.read_events(p_task bigint, p_after bigint, p_stream text, p_events integer, p_bytes integer) RETURNS TABLE(upto bigint, last_seq bigint, first_index bigint, stream text, data bytea)
    LANGUAGE plpgsql STABLE
    SET enable_sort TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION public.send(p_tenant text, p_id text, p_stream text, p_mail bytea, p_key_hash bytea, p_fence bigint, p_holder text, OUT outcome text, OUT at_seq bigint, OUT signals text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_task bigint;
    v_first mail_keys;
BEGIN
    SELECT task, last_seq INTO v_task, at_seq FROM heads WHERE id = p_id FOR NO KEY UPDATE;
    outcome := 'ok';
    IF NOT EXISTS (SELECT FROM tasks WHERE key = v_task AND tenant = p_tenant)
        OR NOT EXISTS (SELECT FROM streams WHERE task = v_task AND name = p_stream) THEN
        outcome := 'missing';
        at_seq := 0;
        RETURN;
    END IF;
    SELECT * INTO v_first FROM mail_keys WHERE task = v_task AND stream = p_stream AND key_hash = p_key_hash;
    IF FOUND THEN
        at_seq := v_first.seq;
        outcome := CASE WHEN v_first.mail_hash <> sha256(p_mail) THEN 'superseded' ELSE 'ok' END;
        RETURN;
    END IF;
    IF p_fence <> 0 THEN
        PERFORM FROM offers WHERE task = v_task AND stream = p_stream AND taken AND fence = p_fence AND holder = p_holder FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            outcome := 'fenced';
            RETURN;
        END IF;
    END IF;
    IF p_key_hash IS NOT NULL THEN
        INSERT INTO mail_keys (task, stream, key_hash, seq, mail_hash) VALUES (v_task, p_stream, p_key_hash, at_seq, sha256(p_mail));
    END IF;
    signals := deliver(v_task, p_stream, '', p_mail);
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.recent_events (
    task bigint NOT NULL,
    last_seq bigint NOT NULL,
    first_index bigint NOT NULL,
    count integer NOT NULL,
    size integer NOT NULL,
    stream text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY public.recent_events ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE FUNCTION public.trim_deleted(p_task bigint) RETURNS TABLE(cut bigint, split public.recent_events)
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.work_signal(p_task bigint, p_stream text, p_queue text) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY['work', p_stream, p_queue, (SELECT traceparent FROM tasks WHERE key = p_task)];
END $$;
CREATE TABLE public.blobs (
    size integer NOT NULL,
    is_tree boolean NOT NULL,
    condemned_at timestamp with time zone,
    tenant text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    data bytea NOT NULL,
    object text COLLATE pg_catalog."C",
    object_size integer
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY public.blobs ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE public.calls (
    lineage bigint NOT NULL,
    finished boolean DEFAULT false NOT NULL,
    in_doubt boolean DEFAULT true NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C",
    fingerprint bytea,
    context bytea,
    result bytea,
    snapshot bytea,
    task bigint DEFAULT 0 NOT NULL,
    stream text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    seq bigint,
    targets text[],
    repeated_in bigint[]
);
CREATE TABLE public.chores (
    name text NOT NULL,
    began_at timestamp with time zone NOT NULL
);
CREATE TABLE public.deleted (
    task bigint NOT NULL,
    lineage bigint NOT NULL
);
CREATE TABLE public.packed_events (
    task bigint NOT NULL,
    last_seq bigint NOT NULL,
    first_index bigint NOT NULL,
    count integer NOT NULL,
    size integer NOT NULL,
    stream text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY public.packed_events ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE VIEW public.events AS
 SELECT packed_events.task,
    packed_events.last_seq,
    packed_events.first_index,
    packed_events.count,
    packed_events.size,
    packed_events.stream,
    packed_events.data
   FROM public.packed_events
UNION ALL
 SELECT recent_events.task,
    recent_events.last_seq,
    recent_events.first_index,
    recent_events.count,
    recent_events.size,
    recent_events.stream,
    recent_events.data
   FROM public.recent_events;
CREATE TABLE public.forge_lease (
    one boolean DEFAULT true NOT NULL,
    holder text NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    status bytea,
    CONSTRAINT forge_lease_one_check CHECK (one)
);
CREATE TABLE public.forge_records (
    key text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
CREATE TABLE public.heads (
    task bigint NOT NULL,
    last_seq bigint NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    input bigint DEFAULT 0 NOT NULL,
    output bigint DEFAULT 0 NOT NULL,
    cache_read bigint DEFAULT 0 NOT NULL,
    cache_write bigint DEFAULT 0 NOT NULL,
    steps bigint DEFAULT 0 NOT NULL,
    cost_usd double precision DEFAULT 0 NOT NULL,
    unpriced boolean DEFAULT false NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    estimated_requests bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.letters (
    task bigint NOT NULL,
    number bigint NOT NULL,
    stream text NOT NULL COLLATE pg_catalog."C",
    mail bytea NOT NULL
);
CREATE TABLE public.loose_objects (
    name text NOT NULL COLLATE pg_catalog."C",
    since timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE public.mail_keys (
    task bigint NOT NULL,
    seq bigint NOT NULL,
    stream text NOT NULL COLLATE pg_catalog."C",
    key_hash bytea NOT NULL,
    mail_hash bytea
);
CREATE TABLE public.tasks (
    key bigint NOT NULL,
    lineage bigint NOT NULL,
    lineage_id text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    state smallint NOT NULL,
    ended_at timestamp with time zone,
    request_hash bytea,
    labels bytea[],
    traceparent text NOT NULL,
    caller_traceparent text NOT NULL,
    origin bytea NOT NULL,
    summary bytea NOT NULL,
    submitted_by text,
    restored boolean DEFAULT false NOT NULL,
    pruned_before_seq bigint DEFAULT 0 NOT NULL
);
CREATE VIEW public.named_tasks AS
 SELECT h.task,
    h.last_seq,
    h.updated_at,
    h.input,
    h.output,
    h.cache_read,
    h.cache_write,
    h.steps,
    h.cost_usd,
    h.unpriced,
    h.id,
    h.estimated_requests,
    t.key,
    t.lineage,
    t.lineage_id,
    t.tenant,
    t.state,
    t.ended_at,
    t.request_hash,
    t.labels,
    t.traceparent,
    t.caller_traceparent,
    t.origin,
    t.summary,
    t.submitted_by,
    t.restored,
    t.pruned_before_seq
   FROM public.heads h,
    LATERAL ( SELECT tasks.key,
            tasks.lineage,
            tasks.lineage_id,
            tasks.tenant,
            tasks.state,
            tasks.ended_at,
            tasks.request_hash,
            tasks.labels,
            tasks.traceparent,
            tasks.caller_traceparent,
            tasks.origin,
            tasks.summary,
            tasks.submitted_by,
            tasks.restored,
            tasks.pruned_before_seq
           FROM public.tasks
          WHERE (tasks.key = h.task)
         OFFSET 0) t;
CREATE TABLE public.offers (
    task bigint NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    stream text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    agent text COLLATE pg_catalog."C",
    taken boolean DEFAULT false NOT NULL,
    free_at timestamp with time zone NOT NULL,
    holder text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.pins (
    task bigint NOT NULL,
    seq bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    snapshot bytea NOT NULL
);
CREATE TABLE public.prefixes (
    task bigint NOT NULL,
    source bigint NOT NULL,
    upto bigint NOT NULL
);
CREATE TABLE public.processes (
    incarnation text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    address text NOT NULL,
    pool text NOT NULL,
    sandbox text NOT NULL,
    draining boolean NOT NULL,
    connection bigint NOT NULL,
    beats bigint DEFAULT 0 NOT NULL,
    ending text,
    ended_at timestamp with time zone,
    disk_full boolean DEFAULT false NOT NULL,
    faulty_tasks text[],
    CONSTRAINT processes_ending_check CHECK ((ending = ANY (ARRAY['left'::text, 'dropped'::text, 'replaced'::text, 'silent'::text])))
)
WITH (fillfactor='50');
CREATE TABLE public.repacks (
    task bigint NOT NULL
);
CREATE TABLE public.schema_versions (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.streams (
    task bigint NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    number bigint DEFAULT 0 NOT NULL,
    next_index bigint DEFAULT 0 NOT NULL,
    mail_count bigint DEFAULT 0 NOT NULL,
    mail_read bigint DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    takeover boolean DEFAULT false NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL,
    owner text COLLATE pg_catalog."C",
    claim_key text,
    queued_at timestamp with time zone,
    wake_at timestamp with time zone,
    releases bigint[] DEFAULT '{}'::bigint[] NOT NULL
)
WITH (fillfactor='50');
ALTER TABLE public.tasks ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tasks_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tenant_usage (
    tenant text NOT NULL COLLATE pg_catalog."C",
    month date NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    cache_write bigint NOT NULL,
    steps bigint NOT NULL,
    cost_usd double precision NOT NULL,
    unpriced boolean NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.tokens (
    id text NOT NULL,
    hash bytea NOT NULL,
    tenant text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    token bytea NOT NULL,
    last_used_at timestamp with time zone,
    session_of text,
    parent text
);
INSERT INTO public.blobs VALUES (4, false, NULL, 'acme', '\x3b9c358f36f0a31b6ad3e14f309c7cf198ac9246e8316f9ce543d5b19ac02b80', '\x0066696c65', NULL, NULL);
INSERT INTO public.blobs VALUES (41, true, NULL, 'acme', '\x4e231f990a3a1219962df9d153dcf1138ea1a13174ce8715137d61c26902ebbb', '\x000a270a017810012a203b9c358f36f0a31b6ad3e14f309c7cf198ac9246e8316f9ce543d5b19ac02b80', NULL, NULL);
INSERT INTO public.blobs VALUES (41, true, NULL, 'acme', '\x5bcc576d7c9274ae34544b756d8637741b8795a6c80bbe8b6faccc17377c3f25', '\x000a270a017810022a204e231f990a3a1219962df9d153dcf1138ea1a13174ce8715137d61c26902ebbb', NULL, NULL);
INSERT INTO public.calls VALUES (1, true, false, 'c', 'acme', 'WTLIJBUE3JOJPATERAQLKKVQIJ', '\xb7bd55c11b781b0ccc43aa6e57f9dadf0660e9d1', NULL, '\x006465706c6f796564', NULL, 1, 'pipeline', 2, NULL, NULL);
INSERT INTO public.chores VALUES ('collect blobs', '2027-01-04 13:24:51.007558+00');
INSERT INTO public.heads VALUES (1, 2, '2027-01-04 13:24:51.06543+00', 0, 0, 0, 0, 2, 0, false, 't', 0);
INSERT INTO public.heads VALUES (2, 1, '2027-01-04 13:24:51.095254+00', 0, 0, 0, 0, 0, 0, false, 'f', 0);
INSERT INTO public.heads VALUES (3, 1, '2027-01-04 13:24:51.130537+00', 0, 0, 0, 0, 0, 0, false, 'ended', 0);
INSERT INTO public.letters VALUES (2, 1, 'pipeline', '\x7375626d6974');
INSERT INTO public.letters VALUES (1, 2, 'pipeline', '\x7374656572');
INSERT INTO public.packed_events VALUES (3, 1, 0, 1, 1100, 'pipeline', '\x0128b52ffd644e03ad000068cc08636f6d707265737365642001540d032e3e38016a95a0');
INSERT INTO public.pins VALUES (1, 0, 'acme', '\x5bcc576d7c9274ae34544b756d8637741b8795a6c80bbe8b6faccc17377c3f25');
INSERT INTO public.prefixes VALUES (2, 1, 1);
INSERT INTO public.processes VALUES ('WTLIJBUE3JOJPATERAQLKKVQIJ', 'KOEGAG3ZGATSX6SYDTAZOH6RAT', '', '', '', false, 1, 1, 'left', '2027-01-04 13:24:51.251076+00', false, NULL);
INSERT INTO public.recent_events VALUES (1, 2, 0, 2, 1105, 'pipeline', '\x0128b52ffd645403e5000034010573686f7274cc08636f6d7072657373656420015411032e7d705c08097b');
INSERT INTO public.schema_versions VALUES (3, '2027-01-04 13:24:50.662954+00');
INSERT INTO public.streams VALUES (2, 1, 0, 1, 1, 0, 0, false, 'pipeline', 'pipeline', NULL, NULL, '2027-01-04 13:24:51.096149+00', NULL, '{}');
INSERT INTO public.streams VALUES (3, 1, 2, 1, 1, 1, 0, false, 'pipeline', 'pipeline', NULL, NULL, NULL, NULL, '{1,2}');
INSERT INTO public.streams VALUES (1, 1, 1, 2, 2, 1, 0, true, 'pipeline', 'pipeline', NULL, NULL, '2027-01-04 13:24:51.253043+00', NULL, '{}');
INSERT INTO public.tasks OVERRIDING SYSTEM VALUE VALUES (1, 1, 't', 'acme', 2, NULL, NULL, '{"\\xf13dffa1dafe9219aee8a64ae3079e90de99c073"}', '', '', '\x000a01742a100a036669787a090a047465616d120161320461636d65420b08a3bbeed90610dfceeb08', '\x001002', '', false, 0);
INSERT INTO public.tasks OVERRIDING SYSTEM VALUE VALUES (2, 1, 't', 'acme', 1, NULL, NULL, NULL, '', '', '\x000a0166320461636d65420b08a3bbeed90610ceb8ab2d9a01050a01741001', '\x00', '', false, 0);
INSERT INTO public.tasks OVERRIDING SYSTEM VALUE VALUES (3, 3, 'ended', 'acme', 5, '2027-01-04 13:24:51.130537+00', NULL, NULL, '', '', '\x000a05656e646564320461636d65420b08a3bbeed90610e7f3d438', '\x001005', '', false, 0);
INSERT INTO public.tokens VALUES ('k', '\x68', '', '2027-01-04 13:24:51.112565+00', '\x0a016b220561646d696e', NULL, NULL, NULL);
SELECT pg_catalog.setval('public.tasks_key_seq', 3, true);
ALTER TABLE ONLY public.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (tenant, hash);
ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (lineage, id);
ALTER TABLE ONLY public.chores
    ADD CONSTRAINT chores_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.deleted
    ADD CONSTRAINT deleted_pkey PRIMARY KEY (task);
ALTER TABLE ONLY public.forge_lease
    ADD CONSTRAINT forge_lease_pkey PRIMARY KEY (one);
ALTER TABLE ONLY public.forge_records
    ADD CONSTRAINT forge_records_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.heads
    ADD CONSTRAINT heads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.heads
    ADD CONSTRAINT heads_task_key UNIQUE (task);
ALTER TABLE ONLY public.letters
    ADD CONSTRAINT letters_pkey PRIMARY KEY (task, stream, number);
ALTER TABLE ONLY public.loose_objects
    ADD CONSTRAINT loose_objects_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.mail_keys
    ADD CONSTRAINT mail_keys_pkey PRIMARY KEY (task, stream, key_hash);
ALTER TABLE ONLY public.offers
    ADD CONSTRAINT offers_pkey PRIMARY KEY (task, stream);
ALTER TABLE ONLY public.packed_events
    ADD CONSTRAINT packed_events_pkey PRIMARY KEY (task, last_seq);
ALTER TABLE ONLY public.pins
    ADD CONSTRAINT pins_pkey PRIMARY KEY (task, snapshot);
ALTER TABLE ONLY public.prefixes
    ADD CONSTRAINT prefixes_pkey PRIMARY KEY (task, source);
ALTER TABLE ONLY public.processes
    ADD CONSTRAINT processes_pkey PRIMARY KEY (incarnation);
ALTER TABLE ONLY public.recent_events
    ADD CONSTRAINT recent_events_pkey PRIMARY KEY (task, last_seq);
ALTER TABLE ONLY public.schema_versions
    ADD CONSTRAINT schema_versions_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (task, name);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tenant_usage
    ADD CONSTRAINT tenant_usage_pkey PRIMARY KEY (tenant, month);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
CREATE INDEX blobs_in_bucket ON public.blobs USING btree (object) WHERE (object IS NOT NULL);
CREATE INDEX blobs_to_move ON public.blobs USING btree (hash) WHERE ((length(data) >= 32768) AND (NOT is_tree));
CREATE INDEX calls_by_maker ON public.calls USING btree (((- lineage)), task, stream);
CREATE INDEX calls_in_doubt ON public.calls USING btree (lineage, fingerprint) WHERE in_doubt;
CREATE INDEX calls_snapshots ON public.calls USING btree (tenant, snapshot) WHERE (snapshot IS NOT NULL);
CREATE INDEX loose_objects_since ON public.loose_objects USING btree (since);
CREATE INDEX offers_open ON public.offers USING btree (tenant, agent, free_at) WHERE (agent IS NOT NULL);
CREATE INDEX prefixes_source ON public.prefixes USING hash (source);
CREATE INDEX repacks_task ON public.repacks USING btree (task);
CREATE INDEX streams_owned ON public.streams USING btree (owner) WHERE (owner IS NOT NULL);
CREATE INDEX streams_runnable ON public.streams USING btree (queued_at) WHERE (queued_at IS NOT NULL);
CREATE INDEX streams_timers ON public.streams USING btree (wake_at) WHERE (wake_at IS NOT NULL);
CREATE INDEX tasks_ended ON public.tasks USING btree (ended_at) WHERE (ended_at IS NOT NULL);
CREATE INDEX tasks_forks ON public.tasks USING btree (lineage) WHERE (lineage <> key);
CREATE INDEX tasks_labels ON public.tasks USING gin (labels) WHERE (labels IS NOT NULL);
CREATE INDEX tasks_listing ON public.tasks USING btree (state, tenant, key) WHERE (state > 0);
CREATE UNIQUE INDEX tasks_request ON public.tasks USING btree (tenant, request_hash) WHERE (request_hash IS NOT NULL);
CREATE INDEX tokens_parent ON public.tokens USING btree (parent) WHERE (parent IS NOT NULL);
CREATE INDEX tokens_sessions ON public.tokens USING btree (session_of) WHERE (session_of IS NOT NULL);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_parent_fkey FOREIGN KEY (parent) REFERENCES public.tokens(id) ON DELETE CASCADE;
