-- +goose Up
-- The forms that pages were sent lately, so that any replica gives a repeat the first one's answer.
-- An answer is empty until there is one, and is sealed with a key that only the browser keeps.
CREATE TABLE forms (
    id     TEXT PRIMARY KEY,
    seq    INTEGER NOT NULL,
    answer BLOB NOT NULL
) STRICT;

CREATE INDEX forms_by_age ON forms (seq) WHERE seq <> 0;
