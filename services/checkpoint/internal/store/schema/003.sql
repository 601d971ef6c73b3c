ALTER TABLE tokens
    -- Null until the token is first used.
    ADD last_used_at timestamptz,
    -- Set for a console session: the id of the token that it acts as.
    ADD session_of text,
    -- The same, unless that token is the server's own, which is not stored.
    ADD parent text REFERENCES tokens ON DELETE CASCADE;
CREATE INDEX tokens_sessions ON tokens (session_of) WHERE session_of IS NOT NULL;
CREATE INDEX tokens_parent ON tokens (parent) WHERE parent IS NOT NULL;

-- The id of the token that took the offer. A fence is easy to guess, so it alone does not show who holds a claim.
ALTER TABLE offers ADD holder text NOT NULL DEFAULT '';
-- Null for a task from before this version.
ALTER TABLE tasks ADD submitted_by text;
DROP FUNCTION IF EXISTS send, create_task;

-- It, or the task that it was forked from, came out of a backup before it had succeeded. The ledger may lack calls that it made.
ALTER TABLE tasks ADD restored boolean NOT NULL DEFAULT false;

-- The task no longer keeps the snapshots that a fork cut before this seq would need.
ALTER TABLE tasks ADD pruned_before_seq bigint NOT NULL DEFAULT 0;

-- What a process said of itself in its last heartbeat.
ALTER TABLE processes ADD disk_full boolean NOT NULL DEFAULT false, ADD faulty_tasks text[];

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
-- The lineage is negated so that no query can use both this and the primary key. Postgres would often take the wrong one.
CREATE INDEX calls_by_maker ON calls ((-lineage), task, stream);

-- The SHA-256 of the letter that first used the key.
ALTER TABLE mail_keys ADD mail_hash bytea;

-- How many of a task's model requests have estimated usage. The view is made again to take the column in.
ALTER TABLE heads ADD estimated_requests bigint NOT NULL DEFAULT 0;
DROP VIEW named_tasks;
CREATE VIEW named_tasks AS SELECT h.*, t.* FROM heads h, LATERAL (SELECT * FROM tasks WHERE key = h.task OFFSET 0) t;

-- A blob whose packed bytes are in the bucket has an empty `data`, and the object's name and size here.
ALTER TABLE blobs ADD object text COLLATE "C", ADD object_size integer;
CREATE INDEX blobs_in_bucket ON blobs (object) WHERE object IS NOT NULL;
CREATE INDEX blobs_to_move ON blobs (hash) WHERE length(data) >= 32768 AND NOT is_tree;
-- Objects that no blob has: uploads that have not committed, and the contents of deleted blobs.
CREATE TABLE loose_objects (name text COLLATE "C" PRIMARY KEY, since timestamptz NOT NULL DEFAULT clock_timestamp());
CREATE INDEX loose_objects_since ON loose_objects (since);

-- What gateways remember of each forge's issues and pull requests. Only they read the data.
CREATE TABLE forge_records (
    key  text COLLATE "C" PRIMARY KEY,
    data bytea NOT NULL
);

-- Which gateway acts on forges, and what it last had to report. There is at most one row.
CREATE TABLE forge_lease (
    one     boolean PRIMARY KEY DEFAULT true CHECK (one),
    holder  text NOT NULL,
    ends_at timestamptz NOT NULL,
    status  bytea
);
