-- The first released schema.
--
-- Lock order: a transaction locks a task's row in heads before anything else of that task, and several tasks in
-- the order of their ids. The sweeps take no such lock, and skip rows that are locked instead of waiting.
--
-- Plans are cached, often while a table is nearly empty and every index looks equally cheap. So each statement is
-- written to leave the planner one way to go: hence the partial and hash indexes, and OFFSET 0 in lateral joins.

-- What is read often and changes seldom. Other tables name a task by its key, which is never reused.
CREATE TABLE tasks (
    key                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The first task of its line of forks.
    lineage            bigint NOT NULL,
    lineage_id         text COLLATE "C" NOT NULL,
    tenant             text COLLATE "C" NOT NULL,
    -- A piharness.v1.TaskState.
    state              smallint NOT NULL,
    ended_at           timestamptz,
    request_hash       bytea,
    -- A hash of each label's name and value.
    labels             bytea[],
    traceparent        text NOT NULL,
    caller_traceparent text NOT NULL,
    -- Two halves of a piharness.v1.Task: what it was created with, and what its pipeline last said of it.
    origin             bytea NOT NULL,
    summary            bytea NOT NULL
);
CREATE INDEX tasks_listing ON tasks (state, tenant, key) WHERE state > 0;
CREATE INDEX tasks_labels ON tasks USING gin (labels) WHERE labels IS NOT NULL;
CREATE INDEX tasks_ended ON tasks (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX tasks_forks ON tasks (lineage) WHERE lineage <> key;
CREATE UNIQUE INDEX tasks_request ON tasks (tenant, request_hash) WHERE request_hash IS NOT NULL;

-- What changes with each append. The row is small and its page has room, so updates stay in place.
CREATE TABLE heads (
    task        bigint NOT NULL UNIQUE,
    last_seq    bigint NOT NULL,
    updated_at  timestamptz NOT NULL DEFAULT now(),
    input       bigint NOT NULL DEFAULT 0,
    output      bigint NOT NULL DEFAULT 0,
    cache_read  bigint NOT NULL DEFAULT 0,
    cache_write bigint NOT NULL DEFAULT 0,
    steps       bigint NOT NULL DEFAULT 0,
    cost_usd    float8 NOT NULL DEFAULT 0,
    unpriced    boolean NOT NULL DEFAULT false,
    id          text COLLATE "C" PRIMARY KEY
) WITH (fillfactor = 50);

-- For finding a task by its id.
CREATE VIEW named_tasks AS SELECT h.*, t.* FROM heads h, LATERAL (SELECT * FROM tasks WHERE key = h.task OFFSET 0) t;

-- One row for each append, until its task has ended. It holds the events from last_seq - count + 1 to last_seq.
CREATE TABLE recent_events (
    task        bigint NOT NULL,
    last_seq    bigint NOT NULL,
    first_index bigint NOT NULL,
    count       integer NOT NULL,
    -- Of the events, before compression.
    size        integer NOT NULL,
    stream      text COLLATE "C" NOT NULL,
    data        bytea NOT NULL,
    PRIMARY KEY (task, last_seq)
) WITH (toast_tuple_target = 8160);
ALTER TABLE recent_events ALTER data SET STORAGE EXTERNAL;

-- Then the row comes here, joined with its neighbours and compressed together with them.
CREATE TABLE packed_events (LIKE recent_events INCLUDING ALL) WITH (toast_tuple_target = 8160);

CREATE VIEW events AS SELECT * FROM packed_events UNION ALL SELECT * FROM recent_events;

-- Tasks that have ended and may have recent events. The index is not unique, so that no append waits for a repack.
CREATE TABLE repacks (task bigint NOT NULL);
CREATE INDEX repacks_task ON repacks (task);

-- A fork reads the events of `source` up to `upto`. The source may have been deleted since.
CREATE TABLE prefixes (
    task   bigint NOT NULL,
    source bigint NOT NULL,
    upto   bigint NOT NULL,
    PRIMARY KEY (task, source)
);
CREATE INDEX prefixes_source ON prefixes USING hash (source);

-- Deleted tasks whose events, pins and calls may still have to be cut down to what forks need.
CREATE TABLE deleted (
    task    bigint PRIMARY KEY,
    lineage bigint NOT NULL
);

-- A stream is owned when it has an owner, runnable when it has a queued_at, and otherwise parked.
CREATE TABLE streams (
    task        bigint NOT NULL,
    epoch       bigint NOT NULL DEFAULT 0,
    -- Of the epoch's last append.
    number      bigint NOT NULL DEFAULT 0,
    next_index  bigint NOT NULL DEFAULT 0,
    mail_count  bigint NOT NULL DEFAULT 0,
    mail_read   bigint NOT NULL DEFAULT 0,
    crashes     integer NOT NULL DEFAULT 0,
    takeover    boolean NOT NULL DEFAULT false,
    name        text COLLATE "C" NOT NULL,
    queue       text NOT NULL,
    owner       text COLLATE "C",
    claim_key   text,
    -- When it was last published to the work queue.
    queued_at   timestamptz,
    wake_at     timestamptz,
    -- The epoch and number of each of the last few releases, newest first, to recognise a repeat.
    releases    bigint[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (task, name)
) WITH (fillfactor = 50);
CREATE INDEX streams_owned ON streams (owner) WHERE owner IS NOT NULL;
CREATE INDEX streams_runnable ON streams (queued_at) WHERE queued_at IS NOT NULL;
CREATE INDEX streams_timers ON streams (wake_at) WHERE wake_at IS NOT NULL;

-- Unread mail.
CREATE TABLE letters (
    task   bigint NOT NULL,
    number bigint NOT NULL,
    stream text COLLATE "C" NOT NULL,
    mail   bytea NOT NULL,
    PRIMARY KEY (task, stream, number)
);

CREATE TABLE mail_keys (
    task     bigint NOT NULL,
    seq      bigint NOT NULL,
    stream   text COLLATE "C" NOT NULL,
    key_hash bytea NOT NULL,
    PRIMARY KEY (task, stream, key_hash)
);

CREATE TABLE offers (
    task       bigint NOT NULL,
    fence      bigint NOT NULL DEFAULT 0,
    stream     text COLLATE "C" NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    -- Null once withdrawn. The row stays, so that a fence is never used twice.
    agent      text COLLATE "C",
    taken      boolean NOT NULL DEFAULT false,
    -- When it was offered, or when its holder's lease runs out.
    free_at    timestamptz NOT NULL,
    PRIMARY KEY (task, stream)
);
CREATE INDEX offers_open ON offers (tenant, agent, free_at) WHERE agent IS NOT NULL;

CREATE TABLE processes (
    incarnation text COLLATE "C" PRIMARY KEY,
    name        text NOT NULL,
    address     text NOT NULL,
    pool        text NOT NULL,
    sandbox     text NOT NULL,
    draining    boolean NOT NULL,
    -- The number of its newest Attend call.
    connection  bigint NOT NULL,
    beats       bigint NOT NULL DEFAULT 0,
    -- Null while it lives. Only 'silent' leaves it in doubt whether the process is gone.
    ending      text CHECK (ending IN ('left', 'dropped', 'replaced', 'silent')),
    ended_at    timestamptz
) WITH (fillfactor = 50);

-- The ledger of external calls. A line of forks shares one.
CREATE TABLE calls (
    lineage     bigint NOT NULL,
    finished    boolean NOT NULL DEFAULT false,
    -- Unfinished, or finished with an unknown outcome.
    in_doubt    boolean NOT NULL DEFAULT true,
    id          text COLLATE "C" NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    holder      text COLLATE "C" NOT NULL,
    fingerprint bytea,
    context     bytea,
    result      bytea,
    snapshot    bytea,
    PRIMARY KEY (lineage, id)
);
CREATE INDEX calls_in_doubt ON calls (lineage, fingerprint) WHERE in_doubt;
CREATE INDEX calls_snapshots ON calls (tenant, snapshot) WHERE snapshot IS NOT NULL;

-- Snapshots that a task keeps. A fork cut at `seq` or later keeps them too.
CREATE TABLE pins (
    task     bigint NOT NULL,
    seq      bigint NOT NULL,
    tenant   text COLLATE "C" NOT NULL,
    snapshot bytea NOT NULL,
    PRIMARY KEY (task, snapshot)
);

CREATE TABLE blobs (
    size         integer NOT NULL,
    -- It reads as a piharness.v1.Tree that refers to other blobs.
    is_tree      boolean NOT NULL,
    -- When a clean-up found that no task keeps it. Any use clears this.
    condemned_at timestamptz,
    tenant       text COLLATE "C" NOT NULL,
    hash         bytea NOT NULL,
    data         bytea NOT NULL,
    PRIMARY KEY (tenant, hash)
) WITH (toast_tuple_target = 8160);
ALTER TABLE blobs ALTER data SET STORAGE EXTERNAL;

CREATE TABLE tenant_usage (
    tenant      text COLLATE "C" NOT NULL,
    month       date NOT NULL,
    input       bigint NOT NULL,
    output      bigint NOT NULL,
    cache_read  bigint NOT NULL,
    cache_write bigint NOT NULL,
    steps       bigint NOT NULL,
    cost_usd    float8 NOT NULL,
    unpriced    boolean NOT NULL,
    PRIMARY KEY (tenant, month)
) WITH (fillfactor = 50);

CREATE TABLE tokens (
    id         text PRIMARY KEY,
    hash       bytea NOT NULL UNIQUE,
    tenant     text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- A piharness.v1.Token.
    token      bytea NOT NULL
);

-- When a replica last began each piece of housekeeping.
CREATE TABLE chores (
    name     text PRIMARY KEY,
    began_at timestamptz NOT NULL
);
