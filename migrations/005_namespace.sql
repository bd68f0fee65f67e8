-- Up Migration

-- The Temporal namespace that holds this ledger's workflows. The first worker to start writes it.
alter table deployment add column namespace text;
