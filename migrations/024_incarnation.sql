-- Up Migration

-- The incarnation of the database that was last held against the witness. No other may claim a send.
alter table deployment add column compared_incarnation text;
