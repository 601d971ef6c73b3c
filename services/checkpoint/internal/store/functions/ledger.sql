-- Finds a call whose effect a new one might repeat, preferring one with the same fingerprint. `doubt` is a Doubt
-- without its prefix. Each branch reads only its own range of an index, so a long task's own calls cost nothing.
CREATE OR REPLACE FUNCTION earlier_call(p_lineage bigint, p_task bigint, p_abandoned text[], p_fingerprint bytea, p_targets text[])
RETURNS TABLE (id text, doubt text, identical boolean, context bytea) LANGUAGE sql STABLE AS $$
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

-- `call_state` is a CallState without its prefix.
CREATE OR REPLACE FUNCTION claim_call(
    p_id text, p_stream text, p_epoch bigint, p_call text, p_incarnation text, p_fingerprint bytea, p_approved boolean,
    p_take_over_from text, p_context bytea, p_look_only boolean, p_targets text[], p_abandoned text[], p_repeatable boolean,
    OUT call_state text, OUT call_result bytea, OUT call_holder text, OUT call_context bytea, OUT known_dead boolean,
    OUT dropped_address text, OUT earlier_id text, OUT earlier_doubt text, OUT earlier_identical boolean, OUT earlier_context bytea
) LANGUAGE plpgsql AS $$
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
