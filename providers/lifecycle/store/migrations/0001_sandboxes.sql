-- +goose Up
CREATE TABLE deployment (
    singleton    boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    epoch        bigint  NOT NULL DEFAULT 0,
    provider     text    NOT NULL DEFAULT '',
    installation text    NOT NULL DEFAULT '',
    maintenance  boolean NOT NULL DEFAULT false
);
INSERT INTO deployment DEFAULT VALUES;

-- The record is the truth. The other columns repeat what queries need of it.
CREATE TABLE sandboxes (
    id        text COLLATE "C" PRIMARY KEY,
    name      text UNIQUE,
    key       text UNIQUE,
    revision  bigint  NOT NULL,
    phase     text    NOT NULL,
    allocated boolean NOT NULL,
    waiting   boolean NOT NULL,
    evictable timestamptz,
    record    json    NOT NULL
);
CREATE INDEX sandboxes_waiting ON sandboxes (id) WHERE waiting;
CREATE INDEX sandboxes_evictable ON sandboxes (evictable, id) WHERE evictable IS NOT NULL;

CREATE TABLE turns (
    sandbox text COLLATE "C" NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    seq     bigint NOT NULL,
    id      text   NOT NULL,
    key     text,
    kind    text   NOT NULL,
    digest  bytea  NOT NULL,
    data    bytea,
    turn    json   NOT NULL,
    PRIMARY KEY (sandbox, seq),
    UNIQUE (id, sandbox),
    UNIQUE (key, sandbox)
);

CREATE TABLE events (
    sandbox  text COLLATE "C" NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    revision bigint NOT NULL,
    events   json   NOT NULL,
    PRIMARY KEY (sandbox, revision)
);

-- require lets a whole transaction, checks included, travel in one round trip.
-- +goose StatementBegin
CREATE FUNCTION require(holds boolean, refusal text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE EXCEPTION USING ERRCODE = 'WP001', MESSAGE = refusal;
    END IF;
END
$$;
-- +goose StatementEnd
