-- `call_state` is a CallState without its prefix.
CREATE OR REPLACE FUNCTION claim_call(
    p_id text, p_stream text, p_epoch bigint, p_call text, p_incarnation text, p_fingerprint bytea, p_approved boolean,
    p_take_over_from text, p_context bytea, p_look_only boolean,
    OUT call_state text, OUT call_result bytea, OUT call_holder text, OUT call_context bytea, OUT unknown_call text, OUT known_dead boolean,
    OUT dropped_address text
) LANGUAGE plpgsql AS $$
DECLARE
    v_task bigint;
    t record;
    c calls;
    p processes;
    v_unknown text;
BEGIN
    call_holder := '';
    unknown_call := '';
    known_dead := false;
    dropped_address := '';
    SELECT task INTO v_task FROM heads WHERE id = p_id FOR NO KEY UPDATE;
    SELECT lineage, tenant INTO t FROM tasks WHERE key = v_task AND (p_look_only OR (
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
        SELECT id INTO v_unknown FROM calls
        WHERE NOT p_approved AND lineage = t.lineage AND fingerprint = p_fingerprint AND in_doubt
            AND (finished OR NOT EXISTS (SELECT FROM processes WHERE incarnation = holder AND ending IS NULL))
        LIMIT 1;
        IF FOUND THEN
            call_state := 'NEEDS_APPROVAL';
            unknown_call := v_unknown;
            RETURN;
        END IF;
        INSERT INTO calls (lineage, id, tenant, holder, fingerprint, context)
        VALUES (t.lineage, p_call, t.tenant, p_incarnation, p_fingerprint, p_context);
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

-- Returns null once it has stored the result, the earlier result if there is one, or no row when the task is gone.
CREATE OR REPLACE FUNCTION finish_call(p_id text, p_call text, p_result bytea, p_unknown boolean, p_snapshot bytea) RETURNS SETOF bytea
LANGUAGE plpgsql AS $$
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
