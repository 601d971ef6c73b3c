-- Replicas of the release before keep running on this schema during a rolling upgrade, so it only adds.

-- Null until the token is first used.
ALTER TABLE tokens ADD last_used_at timestamptz;

ALTER TABLE processes ADD disk_full boolean NOT NULL DEFAULT false;
