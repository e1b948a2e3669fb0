-- Times are seconds since 1970 in UTC. Order always comes from ids, which no clock step can disturb.

-- Here and in `labels`, `sensors` is a JSON list of positions, or NULL for the whole breaker.
CREATE TABLE baselines (id INTEGER PRIMARY KEY, time_s REAL NOT NULL, reason TEXT NOT NULL, sensors TEXT);
INSERT INTO baselines VALUES (1, strftime('%s', 'now'), 'commissioning', NULL);

-- An event is stored before it is analysed. Its kind is settled with its verdict, and from then on nothing changes it.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    time_s REAL NOT NULL,
    source TEXT NOT NULL,
    baseline_id INTEGER NOT NULL REFERENCES baselines,
    maintenance INTEGER NOT NULL,
    idle_s REAL,
    digest TEXT NOT NULL,
    context TEXT NOT NULL,
    commanded INTEGER NOT NULL DEFAULT 1,
    operation INTEGER NOT NULL DEFAULT 0,  -- `Event.is_operation`
    UNIQUE (digest, time_s)
);
CREATE TRIGGER no_update_events BEFORE UPDATE ON events WHEN old.id NOT IN (SELECT event_id FROM unjudged)
    BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE INDEX events_listed ON events (id, source, kind, commanded, operation, baseline_id, time_s);
CREATE INDEX live_events ON events (id, source, kind, commanded, operation, baseline_id, time_s) WHERE source != 'import';
CREATE INDEX events_by_time ON events (time_s);

-- Little-endian float32, one channel after another.
CREATE TABLE waveforms (event_id INTEGER PRIMARY KEY REFERENCES events, channels INTEGER NOT NULL, samples BLOB NOT NULL);

CREATE TABLE unjudged (event_id INTEGER PRIMARY KEY REFERENCES events, retries INTEGER NOT NULL DEFAULT 0);

CREATE TABLE verdicts (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    verdict TEXT NOT NULL,
    learnable_for INTEGER REFERENCES baselines,
    model_version INTEGER REFERENCES models,
    software TEXT NOT NULL,
    signature BLOB NOT NULL,  -- little-endian float16
    assessment TEXT NOT NULL,
    kind TEXT NOT NULL DEFAULT 'opening'  -- or closing
);
CREATE INDEX verdicts_by_verdict ON verdicts (verdict);
CREATE INDEX verdicts_learnable ON verdicts (learnable_for, kind);

CREATE TABLE measures (
    baseline_id INTEGER NOT NULL REFERENCES baselines,
    kind TEXT NOT NULL,  -- opening or closing
    channel INTEGER NOT NULL,
    event_id INTEGER NOT NULL REFERENCES events,
    normal INTEGER NOT NULL,
    figures TEXT NOT NULL,  -- JSON, by each measure's key
    PRIMARY KEY (baseline_id, kind, channel, event_id)
) WITHOUT ROWID;

-- Operations that the daemon saw, by verdict, so that no count has to scan the archive.
CREATE TABLE tallies (verdict TEXT PRIMARY KEY, count INTEGER NOT NULL);

CREATE TABLE labels (
    id INTEGER PRIMARY KEY,
    event_id INTEGER NOT NULL REFERENCES events,
    time_s REAL NOT NULL,
    label TEXT NOT NULL,
    author TEXT NOT NULL,
    note TEXT NOT NULL,
    sensors TEXT
);
CREATE INDEX labels_by_event ON labels (event_id);

CREATE TABLE fault_codes (code INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
INSERT INTO fault_codes VALUES (1, 'no_movement');

CREATE TABLE models (
    version INTEGER PRIMARY KEY,
    time_s REAL NOT NULL,
    author TEXT NOT NULL,
    baseline_id INTEGER NOT NULL REFERENCES baselines,
    approved_by TEXT,
    digest TEXT NOT NULL,
    review TEXT NOT NULL,
    document TEXT NOT NULL
);

-- The last row is in force. `previous` is the row that a rollback returns to.
CREATE TABLE activations (id INTEGER PRIMARY KEY, version INTEGER REFERENCES models, previous INTEGER REFERENCES activations);

CREATE TABLE alarms (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    critical INTEGER NOT NULL,
    message TEXT NOT NULL,
    raised_s REAL NOT NULL,
    event_id INTEGER,
    closed_s REAL,
    closed_by TEXT,
    note TEXT NOT NULL DEFAULT '',  -- given with its acknowledgement
    poles TEXT NOT NULL DEFAULT '[]',  -- JSON: their names
    shelved INTEGER NOT NULL DEFAULT 0  -- by maintenance, so that it was never open
);
CREATE INDEX alarms_open ON alarms (kind, key) WHERE closed_s IS NULL;
CREATE INDEX alarms_by_key ON alarms (key);
CREATE INDEX alarms_by_event ON alarms (event_id);

CREATE TABLE blind (id INTEGER PRIMARY KEY, key TEXT NOT NULL, cause TEXT NOT NULL, start_s REAL NOT NULL, end_s REAL);
CREATE INDEX blind_by_end ON blind (end_s);

CREATE TABLE maintenance (id INTEGER PRIMARY KEY, start_s REAL NOT NULL, end_s REAL NOT NULL,
    ended INTEGER NOT NULL DEFAULT 0, after_event_id INTEGER NOT NULL DEFAULT 0);

CREATE TABLE facts (name TEXT PRIMARY KEY, value REAL NOT NULL);

-- Operations that followed one another at once. Each row has the sequence as far as its own operation.
CREATE TABLE sequences (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    first_id INTEGER NOT NULL REFERENCES events,
    name TEXT NOT NULL,
    dead_time_ms REAL,
    close_open_ms REAL
);
CREATE INDEX sequences_by_first ON sequences (first_id);

CREATE TABLE audit (id INTEGER PRIMARY KEY, time_s REAL NOT NULL, author TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TABLE audit_models (audit_id INTEGER NOT NULL REFERENCES audit, version INTEGER NOT NULL);

-- Each alarm raised or closed, and each operation judged, in the order that they were committed.
CREATE TABLE journal (id INTEGER PRIMARY KEY, what TEXT NOT NULL, subject_id INTEGER NOT NULL, time_s REAL NOT NULL);
CREATE TRIGGER journal_raised AFTER INSERT ON alarms WHEN NOT new.shelved
    BEGIN INSERT INTO journal VALUES (NULL, 'raised', new.id, new.raised_s); END;
CREATE TRIGGER journal_closed AFTER UPDATE OF closed_s ON alarms WHEN old.closed_s IS NULL
    BEGIN INSERT INTO journal VALUES (NULL, 'closed', new.id, new.closed_s); END;

-- Each sensor's own verdict. `kind` is opening or closing for an operation that the daemon saw, and otherwise NULL.
CREATE TABLE pole_verdicts (
    event_id INTEGER NOT NULL REFERENCES events,
    sensor INTEGER NOT NULL,
    kind TEXT,
    verdict TEXT NOT NULL,
    pole TEXT NOT NULL DEFAULT '',  -- the sensor's name
    grade TEXT,  -- good, watch or defective; NULL if the operation was not graded
    distance REAL,
    PRIMARY KEY (event_id, sensor)
) WITHOUT ROWID;
CREATE INDEX pole_verdicts_by_kind ON pole_verdicts (kind, event_id);
CREATE INDEX pole_verdicts_by_verdict ON pole_verdicts (verdict, event_id);
CREATE INDEX pole_verdicts_graded ON pole_verdicts (pole, kind, event_id) WHERE grade NOT NULL;

-- Each critical alarm, and each fault's label, on one pole. `defects.Defect` explains the columns.
CREATE TABLE defects (
    id INTEGER PRIMARY KEY,
    pole TEXT,
    key TEXT NOT NULL,
    time_s REAL NOT NULL,
    words TEXT NOT NULL,
    fault TEXT,
    kind TEXT NOT NULL,
    event_id INTEGER
);
CREATE INDEX defects_by_time ON defects (time_s);
CREATE INDEX defects_by_event ON defects (event_id);

CREATE TABLE repairs (
    id INTEGER PRIMARY KEY,
    time_s REAL NOT NULL,
    author TEXT NOT NULL,
    note TEXT NOT NULL,
    poles TEXT,  -- JSON: their names; NULL for the whole breaker
    kinds TEXT NOT NULL,  -- JSON: the kinds of operation that must be normal to confirm it
    after_event_id INTEGER NOT NULL,
    after_defect_id INTEGER NOT NULL
);

-- What each monitor last reported of its learning, as JSON. It follows from the other tables.
CREATE TABLE experience (
    pole TEXT NOT NULL,
    kind TEXT NOT NULL,
    model_version INTEGER NOT NULL REFERENCES models,
    report TEXT NOT NULL,
    PRIMARY KEY (pole, kind, model_version)
);

-- The recharge that followed each closing. Both figures are 0 where none was detected.
CREATE TABLE recharges (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    baseline_id INTEGER NOT NULL REFERENCES baselines,
    seconds REAL NOT NULL,
    level_g REAL NOT NULL
);
CREATE INDEX recharges_by_baseline ON recharges (baseline_id);
