-- Replicas of the release before keep running on this schema during a rolling upgrade, so it only adds.

-- Null until the token is first used.
ALTER TABLE tokens ADD last_used_at timestamptz;

ALTER TABLE processes ADD disk_full boolean NOT NULL DEFAULT false;

-- Who made each external call, and where it went, so that a fork or a second attempt does not repeat it unasked.
ALTER TABLE calls
    -- Zero if it is not known.
    ADD task bigint NOT NULL DEFAULT 0,
    ADD stream text COLLATE "C" NOT NULL DEFAULT '',
    -- The task's newest seq at the claim. A fork that is cut later has the call in its history.
    ADD seq bigint,
    -- Hosts and tools. * is any text.
    ADD targets text[],
    -- The tasks in which a person has let the same call be made again. There the new call stands in for this one.
    ADD repeated_in bigint[];
UPDATE calls SET task = heads.task, stream = split_part(calls.id, ':', 2) FROM heads WHERE heads.id = split_part(calls.id, ':', 1);
CREATE INDEX calls_by_maker ON calls (lineage, task, stream);

-- The SHA-256 of the letter that first used the key.
ALTER TABLE mail_keys ADD mail_hash bytea;

-- How many of a task's model requests have estimated usage. The view is made again to take the column in.
ALTER TABLE heads ADD estimated_requests bigint NOT NULL DEFAULT 0;
DROP VIEW named_tasks;
CREATE VIEW named_tasks AS SELECT h.*, t.* FROM heads h, LATERAL (SELECT * FROM tasks WHERE key = h.task OFFSET 0) t;
