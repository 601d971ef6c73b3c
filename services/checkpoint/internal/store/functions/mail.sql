-- A function's `signals` are what to publish once it has committed, as groups of four strings:
--   'work', stream, queue, traceparent     the stream became runnable
--   'mail', stream, owner, ''              its owner has mail
--   'offer', stream, '', ''                it is on offer to outside workers

CREATE OR REPLACE FUNCTION work_signal(p_task bigint, p_stream text, p_queue text) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY['work', p_stream, p_queue, (SELECT traceparent FROM tasks WHERE key = p_task)];
END $$;

-- Adds a letter to a stream, which it creates or wakes if need be. The caller holds the task's lock.
CREATE OR REPLACE FUNCTION deliver(p_task bigint, p_stream text, p_queue text, p_mail bytea) RETURNS text[] LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION send(p_tenant text, p_id text, p_stream text, p_mail bytea, p_key_hash bytea, p_fence bigint, p_holder text,
    OUT outcome text, OUT at_seq bigint, OUT signals text[]) LANGUAGE plpgsql AS $$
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

-- The letters after p_after, as many as begin within 8 MiB.
CREATE OR REPLACE FUNCTION inbox(p_task bigint, p_stream text, p_after bigint, OUT numbers bigint[], OUT mails bytea[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg(number ORDER BY number), array_agg(mail ORDER BY number) INTO numbers, mails
    FROM (SELECT number, mail, sum(length(mail)) OVER (ORDER BY number) - length(mail) AS before
          FROM letters WHERE task = p_task AND stream = p_stream AND number > p_after) l
    WHERE before < 8 << 20;
END $$;
