-- Up Migration

alter table deployment
  -- The task queue after which the ledger's one witness is named. The first worker to start writes it.
  add column witness text,
  -- What the witness's records are sealed to, for workers that lack the deployment secret.
  add column public_key text;
update deployment set witness = (select min(task_queue) from configs);

-- Whatever has stopped money, and an outbox for the witness. A row stays, so that the loss of one can be noticed.
create table stops (
  id bigint generated always as identity primary key,
  key text not null unique default replace(gen_random_uuid()::text || gen_random_uuid(), '-', ''),
  -- How often it has been taken for the witness.
  fence integer not null default 0,
  -- Null once the witness has it.
  details json,
  -- Nothing deletes a freeze, so one that is gone is a loss.
  freeze_id text references freezes on delete cascade
);
create index stops_unwitnessed on stops (id) where details is not null;

-- Enough to keep a task's ID taken once the ledger has forgotten the task.
create function task_facts(task tasks) returns json language sql immutable as $$
select json_build_object('taskId', task.id, 'tenant', task.tenant, 'subject', task.subject, 'agent', task.agent,
  'fingerprint', task.fingerprint, 'undoes', task.undoes)
$$;

-- A rejection that `recover` brought back, whose request and signature are lost.
alter table calls add column recovered_rejection json;
create index calls_recovered_rejections on calls (args_hash) where recovered_rejection is not null;
