-- +goose Up
-- An event whose body is sealed has its form in sealed_form, and NULL in form.
-- A replica that knows only the first schema fails on reading that NULL. So it
-- can neither send such an event nor answer for it, and leaves it to the others.

ALTER TABLE events ALTER COLUMN form DROP NOT NULL;
ALTER TABLE events ADD COLUMN sealed_form TEXT;
