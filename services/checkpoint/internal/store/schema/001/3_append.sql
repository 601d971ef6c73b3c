-- Conditions written as (...) IS TRUE or IS FALSE keep the planner off the sweeps' partial indexes, which look
-- cheaper than the primary key while a table is nearly empty, and are far dearer once it fills.

-- Takes a runnable stream. It returns no row when the stream is owned, parked or gone.
CREATE FUNCTION claim(p_id text, p_stream text, p_incarnation text, p_key text) RETURNS TABLE (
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

-- Decides what an append that is not the stream's next one is: 'repeat' or 'lost'.
CREATE FUNCTION judge_refusal(p_task bigint, p_stream text, p_epoch bigint, p_number bigint,
    OUT outcome text, OUT has_mail boolean, OUT signals text[]) LANGUAGE plpgsql AS $$
DECLARE
    s streams;
BEGIN
    SELECT * INTO s FROM streams WHERE task = p_task AND name = p_stream FOR NO KEY UPDATE;
    outcome := 'lost';
    has_mail := coalesce(s.mail_count > s.mail_read, false);
    IF s.epoch = p_epoch AND s.owner IS NOT NULL THEN
        IF p_number <= s.number THEN
            outcome := 'repeat';
        ELSE
            -- A gap. The owner is told that it lost the lease, so it has to, or nobody would run the stream again.
            UPDATE streams SET owner = NULL, queued_at = clock_timestamp(), takeover = true, crashes = crashes + 1
            WHERE task = p_task AND name = p_stream;
            signals := work_signal(p_task, p_stream, s.queue);
        END IF;
    ELSIF EXISTS (SELECT FROM generate_series(1, cardinality(s.releases), 2) i
                  WHERE s.releases[i] = p_epoch AND s.releases[i + 1] >= p_number) THEN
        outcome := 'repeat';
    END IF;
END $$;

-- Applies one Append. Its outcome is 'applied', 'repeat' or 'lost'.
-- p_tokens is input, output, cache read, cache write and steps. A plain append passes nothing after p_unpriced.
-- A null p_runnable snoozes: the stream is parked even with unread mail.
-- p_unguarded is an outcome whose events are stored anyway: only the chaos suite's builds set it, to test their checker.
CREATE FUNCTION append(
    p_id text, p_stream text, p_epoch bigint, p_number bigint, p_index bigint, p_count integer, p_size integer, p_data bytea,
    p_read bigint, p_progress boolean, p_tokens bigint[], p_cost float8, p_unpriced boolean,
    p_snapshots bytea[] DEFAULT NULL, p_mail_streams text[] DEFAULT NULL, p_mail_queues text[] DEFAULT NULL, p_mails bytea[] DEFAULT NULL,
    p_summary bytea DEFAULT NULL, p_state smallint DEFAULT NULL, p_offer text DEFAULT NULL, p_meter boolean DEFAULT false,
    p_release boolean DEFAULT false, p_runnable boolean DEFAULT false, p_wake timestamptz DEFAULT NULL, p_unguarded text DEFAULT NULL,
    OUT outcome text, OUT has_mail boolean, OUT signals text[]) LANGUAGE plpgsql AS $$
DECLARE
    v_task bigint;
    v_seq bigint;
    s record;
BEGIN
    SELECT task, last_seq + p_count INTO v_task, v_seq FROM heads WHERE id = p_id FOR NO KEY UPDATE;
    UPDATE streams SET
        number = p_number,
        next_index = next_index + p_count,
        mail_read = greatest(mail_read, least(p_read, mail_count)),
        crashes = CASE WHEN p_progress THEN 0 ELSE crashes END
    WHERE task = v_task AND name = p_stream AND (owner IS NULL) IS FALSE AND epoch = p_epoch AND number = p_number - 1
        AND (next_index = p_index OR p_count = 0)
    RETURNING 'applied', mail_count > mail_read INTO outcome, has_mail;
    IF NOT FOUND THEN
        SELECT * INTO outcome, has_mail, signals FROM judge_refusal(v_task, p_stream, p_epoch, p_number);
        IF outcome IS DISTINCT FROM p_unguarded OR v_task IS NULL THEN
            RETURN;
        END IF;
        outcome := 'applied';
        p_release := false;
    END IF;

    UPDATE heads SET
        last_seq = v_seq, updated_at = now(),
        input = input + p_tokens[1], output = output + p_tokens[2], cache_read = cache_read + p_tokens[3],
        cache_write = cache_write + p_tokens[4], steps = steps + p_tokens[5], cost_usd = cost_usd + p_cost, unpriced = unpriced OR p_unpriced
    WHERE id = p_id;
    IF p_count > 0 THEN
        INSERT INTO events (task, last_seq, first_index, count, size, stream, data)
        VALUES (v_task, v_seq, p_index, p_count, p_size, p_stream, p_data);
    END IF;
    IF p_read > 0 THEN
        DELETE FROM letters WHERE task = v_task AND stream = p_stream AND number <= p_read;
    END IF;
    IF p_snapshots IS NOT NULL THEN
        INSERT INTO pins (task, seq, tenant, snapshot)
        SELECT v_task, v_seq - p_count, tenant, unnest(p_snapshots) FROM tasks WHERE key = v_task ON CONFLICT DO NOTHING;
    END IF;
    IF p_summary IS NOT NULL THEN
        -- States from 5 up are ends.
        UPDATE tasks SET summary = p_summary, state = coalesce(p_state, state),
            ended_at = CASE WHEN coalesce(p_state, state) >= 5 THEN coalesce(ended_at, now()) END
        WHERE key = v_task;
    END IF;
    IF p_meter THEN
        INSERT INTO tenant_usage AS u
        SELECT tenant, date_trunc('month', now() AT TIME ZONE 'UTC'),
            p_tokens[1], p_tokens[2], p_tokens[3], p_tokens[4], p_tokens[5], p_cost, p_unpriced
        FROM tasks WHERE key = v_task
        ON CONFLICT (tenant, month) DO UPDATE SET
            input = u.input + excluded.input, output = u.output + excluded.output,
            cache_read = u.cache_read + excluded.cache_read, cache_write = u.cache_write + excluded.cache_write,
            steps = u.steps + excluded.steps, cost_usd = u.cost_usd + excluded.cost_usd, unpriced = u.unpriced OR excluded.unpriced;
    END IF;
    IF p_offer IS NOT NULL THEN
        INSERT INTO offers (task, stream, tenant, agent, free_at)
        SELECT v_task, p_stream, tenant, nullif(p_offer, ''), now() FROM tasks WHERE key = v_task
        ON CONFLICT (task, stream) DO UPDATE SET agent = excluded.agent, taken = false, free_at = excluded.free_at;
        IF p_offer <> '' THEN
            signals := signals || ARRAY['offer', p_stream, '', ''];
        END IF;
    END IF;
    IF p_mails IS NOT NULL THEN
        FOR i IN 1 .. cardinality(p_mails) LOOP
            signals := signals || deliver(v_task, p_mail_streams[i], p_mail_queues[i], p_mails[i]);
            has_mail := has_mail OR p_mail_streams[i] = p_stream;
        END LOOP;
    END IF;
    IF p_release THEN
        p_runnable := (p_runnable IS NOT NULL AND (p_runnable OR has_mail)) OR coalesce(p_wake <= clock_timestamp(), false);
        UPDATE streams SET
            owner = NULL, claim_key = NULL, takeover = false, crashes = 0,
            releases = ARRAY[p_epoch, p_number] || releases[1:14],
            queued_at = CASE WHEN p_runnable THEN clock_timestamp() END,
            wake_at = CASE WHEN NOT p_runnable THEN p_wake END
        WHERE task = v_task AND name = p_stream RETURNING queue INTO s;
        IF p_runnable THEN
            signals := signals || work_signal(v_task, p_stream, s.queue);
        END IF;
    END IF;
END $$;
