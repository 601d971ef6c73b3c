-- Conditions written as (...) IS TRUE or IS FALSE keep the planner off the sweeps' partial indexes, which look
-- cheaper than the primary key while a table is nearly empty, and are far dearer once it fills.

-- Takes a runnable stream. It returns no row when the stream is owned, parked or gone.
CREATE OR REPLACE FUNCTION claim(p_id text, p_stream text, p_incarnation text, p_key text) RETURNS TABLE (
    alive boolean, tenant text, epoch bigint, next_index bigint, takeover boolean, crashes integer,
    traceparent text, caller_traceparent text, lineage_id text, state smallint, last_seq bigint, numbers bigint[], mails bytea[]
) LANGUAGE plpgsql AS $$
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

-- Decides what an append that was not its stream's next one is: 'repeat' or 'lost'.
CREATE OR REPLACE FUNCTION judge_refusal(p_id text, p_stream text, p_epoch bigint, p_number bigint,
    OUT outcome text, OUT has_mail boolean, OUT signals text[]) LANGUAGE plpgsql AS $$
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

-- Applies those of the appends that are their streams' next ones. Each array has an element for each append.
-- The ids are in order, and all different.
-- It returns the positions of the appends that it applied, and for each whether its stream has unread mail.
CREATE OR REPLACE FUNCTION append_events(
    p_ids text[], p_streams text[], p_epochs bigint[], p_numbers bigint[], p_indexes bigint[], p_counts integer[], p_sizes integer[],
    p_data bytea[], p_reads bigint[], p_progress boolean[], p_input bigint[], p_output bigint[], p_cache_read bigint[],
    p_cache_write bigint[], p_steps bigint[], p_estimated bigint[], p_costs float8[], p_unpriced boolean[],
    OUT applied integer[], OUT have_mail boolean[], OUT task_keys bigint[], OUT seqs_before bigint[]) LANGUAGE plpgsql AS $$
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
            input = input + p_input[n], output = output + p_output[n], cache_read = cache_read + p_cache_read[n],
            cache_write = cache_write + p_cache_write[n], steps = steps + p_steps[n],
            estimated_requests = estimated_requests + p_estimated[n],
            cost_usd = cost_usd + p_costs[n], unpriced = unpriced OR p_unpriced[n]
        FROM accepted WHERE heads.ctid = v_heads[n]
    ), stored AS (
        INSERT INTO recent_events (task, last_seq, first_index, count, size, stream, data)
        SELECT task_keys[n], seqs_before[n] + p_counts[n], p_indexes[n], p_counts[n], p_sizes[n], name, p_data[n]
        FROM accepted WHERE p_counts[n] > 0
    )
    SELECT array_agg(n), array_agg(has_mail) INTO applied, have_mail FROM accepted;
END $$;

-- Applies those of the appends that are their streams' next ones, and returns a row for each, with its position n.
-- The arrays up to p_unpriced are those of append_events, and those up to p_wakes have an element for each append too.
-- p_pinners and p_senders have the position of the append that each snapshot and each letter belongs to.
-- A null in p_runnable snoozes: the stream is parked even with unread mail.
CREATE OR REPLACE FUNCTION append_all(
    p_ids text[], p_streams text[], p_epochs bigint[], p_numbers bigint[], p_indexes bigint[], p_counts integer[], p_sizes integer[],
    p_data bytea[], p_reads bigint[], p_progress boolean[], p_input bigint[], p_output bigint[], p_cache_read bigint[],
    p_cache_write bigint[], p_steps bigint[], p_estimated bigint[], p_costs float8[], p_unpriced boolean[],
    p_summaries bytea[], p_states smallint[], p_offers text[], p_meters boolean[], p_releases boolean[], p_runnable boolean[], p_wakes timestamptz[],
    p_pinners integer[], p_snapshots bytea[], p_senders integer[], p_mail_streams text[], p_mail_queues text[], p_mails bytea[]
) RETURNS TABLE (n integer, has_mail boolean, signals text[]) LANGUAGE plpgsql AS $$
DECLARE
    e record := append_events(p_ids, p_streams, p_epochs, p_numbers, p_indexes, p_counts, p_sizes, p_data, p_reads, p_progress,
        p_input, p_output, p_cache_read, p_cache_write, p_steps, p_estimated, p_costs, p_unpriced);
    v_task bigint;
    v_stream text;
    v_queue text;
    v_runnable boolean;
    v_letter integer;
BEGIN
    IF p_snapshots IS NOT NULL THEN
        INSERT INTO pins (task, seq, tenant, snapshot)
        SELECT e.task_keys[pinner], e.seqs_before[pinner], (SELECT tenant FROM tasks WHERE key = e.task_keys[pinner]), pinned
        FROM (SELECT unnest(p_pinners) AS pinner, unnest(p_snapshots) AS pinned) asked WHERE pinner = ANY (e.applied)
        ON CONFLICT DO NOTHING;
    END IF;
    FOR i IN 1 .. coalesce(cardinality(e.applied), 0) LOOP
        n := e.applied[i];
        has_mail := e.have_mail[i];
        signals := NULL;
        v_task := e.task_keys[n];
        v_stream := p_streams[n];
        IF p_reads[n] > 0 THEN
            DELETE FROM letters WHERE task = v_task AND stream = v_stream AND number <= p_reads[n];
        END IF;
        IF p_summaries[n] IS NOT NULL THEN
            -- States from 5 up are ends.
            UPDATE tasks SET summary = p_summaries[n], state = coalesce(p_states[n], state),
                ended_at = CASE WHEN coalesce(p_states[n], state) >= 5 THEN coalesce(ended_at, now()) END
            WHERE key = v_task;
            IF p_states[n] >= 5 THEN
                INSERT INTO repacks (task) VALUES (v_task);
            END IF;
        END IF;
        IF p_meters[n] THEN
            INSERT INTO tenant_usage AS u
            SELECT tenant, date_trunc('month', now() AT TIME ZONE 'UTC'),
                p_input[n], p_output[n], p_cache_read[n], p_cache_write[n], p_steps[n], p_costs[n], p_unpriced[n]
            FROM tasks WHERE key = v_task
            ON CONFLICT (tenant, month) DO UPDATE SET
                input = u.input + excluded.input, output = u.output + excluded.output,
                cache_read = u.cache_read + excluded.cache_read, cache_write = u.cache_write + excluded.cache_write,
                steps = u.steps + excluded.steps, cost_usd = u.cost_usd + excluded.cost_usd, unpriced = u.unpriced OR excluded.unpriced;
        END IF;
        IF p_offers[n] IS NOT NULL THEN
            INSERT INTO offers (task, stream, tenant, agent, free_at)
            SELECT v_task, v_stream, tenant, nullif(p_offers[n], ''), now() FROM tasks WHERE key = v_task
            ON CONFLICT (task, stream) DO UPDATE SET agent = excluded.agent, taken = false, free_at = excluded.free_at;
            IF p_offers[n] <> '' THEN
                signals := signals || ARRAY['offer', v_stream, '', ''];
            END IF;
        END IF;
        FOREACH v_letter IN ARRAY coalesce(array_positions(p_senders, n), '{}') LOOP
            signals := signals || deliver(v_task, p_mail_streams[v_letter], p_mail_queues[v_letter], p_mails[v_letter]);
            has_mail := has_mail OR p_mail_streams[v_letter] = v_stream;
        END LOOP;
        IF p_releases[n] THEN
            v_runnable := (p_runnable[n] IS NOT NULL AND (p_runnable[n] OR has_mail)) OR coalesce(p_wakes[n] <= clock_timestamp(), false);
            UPDATE streams SET
                owner = NULL, claim_key = NULL, takeover = false, crashes = 0,
                releases = ARRAY[p_epochs[n], p_numbers[n]] || releases[1:14],
                queued_at = CASE WHEN v_runnable THEN clock_timestamp() END,
                wake_at = CASE WHEN NOT v_runnable THEN p_wakes[n] END
            WHERE task = v_task AND name = v_stream RETURNING queue INTO v_queue;
            IF v_runnable THEN
                signals := signals || work_signal(v_task, v_stream, v_queue);
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
