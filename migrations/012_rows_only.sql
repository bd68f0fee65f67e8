-- Up Migration

-- Whatever a reader needs is a row, so that nobody asks a workflow.

update deployment set oldest_schema_served = 12;

-- Running workflows cannot be replayed by this release. Nothing serves the ledger until `migrate` has started them again.
alter table deployment add column old_workflows boolean not null default false;
update deployment set old_workflows = true
where exists (select from countersign_migrations where name = '001_initial' and run_on < now());

-- The runs that `migrate` has yet to replace and read to their end.
create table old_runs (
  workflow_id text not null,
  run_id text not null,
  primary key (workflow_id, run_id)
);

-- A worker of an older release may have been paused during the upgrade. Its claim lacks this mark, and so fails.
alter table attempts add column gated boolean,
  add constraint claimed_by_the_gate check (event <> 'sent' or gated is not null) not valid;

-- A task that is queued or was refused. Admission turns the row into a task.
create table submissions (
  task_id text primary key,
  tenant text not null,
  -- Null unless the HTTP door has verified the token.
  subject text,
  agent text not null,
  batch text,
  task_queue text,
  fingerprint text not null,
  -- Sealed to the deployment's key. Null once it is refused.
  envelope text,
  stop json,
  error json,
  -- The token is checked as of this time.
  created_at timestamptz not null default now(),
  checked_at timestamptz not null default now()
);
create index submissions_by_tenant on submissions (tenant, created_at, task_id);
create index submissions_queued on submissions (checked_at) where error is null;

-- A decision as it arrived. The row goes an hour after it is judged, and `decisions` keeps the record.
create table deliveries (
  id bigint generated always as identity primary key,
  task_id text not null,
  request_id text not null references requests on delete cascade,
  jws text not null,
  receipt json,
  -- When its workflow was last told, or else when it was judged.
  touched_at timestamptz not null default now()
);
create index deliveries_unjudged on deliveries (task_id, id) where receipt is null;
create index deliveries_judged on deliveries (touched_at) where receipt is not null;

-- Each worker says every few seconds that it is there.
create table workers (
  id uuid primary key,
  queues text[] not null,
  seen_at timestamptz not null default now()
);
alter table configs add column tools json not null default '[]';

-- One outbox wakes workflows. With a call's key, it also wakes the workflow that looks after that call's effect.
alter table nudges add column call_key text;
alter table requests drop column unannounced;
alter table decisions drop column delivery;

-- An event may be about a task that the database has forgotten.
alter table events drop constraint events_task_id_fkey;

alter table tasks
  -- Why the model's step, or an activity, is to be tried again, and when. Any progress since then outdates it.
  add column delay json,
  add column delayed_at timestamptz,
  add column retry_at timestamptz,
  add column asker_verified boolean not null default false;
alter table undos add column asker_verified boolean not null default false;

alter table calls add column due_at timestamptz;
create index calls_unfinished on calls (task_id) where status is null and amount is not null;

-- Each reason to wait gets a status of its own.
update calls set delay = (delay::jsonb - 'worker' - 'settlement' || jsonb_build_object('status', case
    when delay ->> 'hold' is not null then 'held'
    when delay ->> 'worker' is not null then 'worker'
    when delay ->> 'settlement' is not null then 'settlement'
    else 'blocked' end))::json,
  due_at = (delay ->> 'until')::timestamptz
where status is null and delay ->> 'status' = 'blocked';

-- Waits that are on one clock. `others` and `worker` end when something else does, and `own` on the call's own timer.
create function clock_of(delay json) returns text language sql immutable as $$
select case when delay ->> 'status' in ('held', 'blocked', 'settlement') then 'others'
  when delay ->> 'status' = 'worker' then 'worker' when delay is not null then 'own' end
$$;

drop index calls_blocked;
create index calls_at_the_gate on calls (key) where status is null and delay ->> 'status' in ('held', 'blocked');
create or replace function tasks_waiting_on(call_key text) returns setof text language sql stable as $$
select distinct task_id
from effect_keys as own join effect_keys as shared using (tenant, caseless) join calls on calls.key = shared.effect_key
where own.effect_key = call_key and calls.key <> call_key and status is null and delay ->> 'status' in ('held', 'blocked')
$$;

-- All that a running task waits for, but for a worker. A timer that ran out some seconds ago is no longer waited for.
create function waits_of(task tasks)
returns table (what text, key text, label text, since timestamptz, delay json, retry_at timestamptz, request_id text)
language sql stable as $$
select 'lost', null, task.id, task.lost_at, null::json, null::timestamptz, null where task.lost_at is not null
union all
-- A release has a workflow of its own, and its task does not wait for it.
select kind, topic, coalesce((select label from calls where key = topic), 'the model'), opened_at, null, null, id
from requests where task_id = task.id and outcome is null and kind <> 'release'
union all
select delay ->> 'status', key, label, coalesce(first_delayed_at, delayed_at), delay, retry_at, null from calls
where task_id = task.id and status is null and delay is not null
  and (clock_of(delay) = 'others' or retry_at > now() - interval '5 s')
  and not exists (select from requests where task_id = task.id and topic = calls.key and outcome is null)
  and not exists (select from effects where effects.key = calls.key and state = 'in_flight')
union all
select task.delay ->> 'status', null, task.delay ->> 'label', task.progress_at, task.delay, task.retry_at, null
where task.delayed_at > task.progress_at and task.retry_at > now() - interval '5 s'
$$;

-- A call's approval, for as long as it can be rejected.
-- Not in plain SQL, because PostgreSQL plans such a function again for each statement that calls it.
create function approved_as(of_call calls) returns text language plpgsql stable as $$
begin
  return (
    select id from (
      select id, outcome from requests where task_id = of_call.task_id and topic = of_call.key and kind = 'approval'
      order by number desc limit 1
    ) as approval
    where outcome = 'approve' and of_call.status is null
      and not exists (select from effects where key = of_call.key and state <> 'not_applied')
  );
end $$;

-- A caller's own effects are listed without reading the tenant's.
alter table effects add column requester text;
update effects set requester = tasks.subject from tasks where tasks.id = task_id;
create index effects_by_requester on effects (tenant, requester, first_sent_at);
create index tasks_open on tasks (tenant, created_at, id) where state = 'running';
create index tasks_unsuccessful on tasks (tenant, state, created_at, id) where state in ('failed', 'cancelled');
create index tasks_by_agent on tasks (tenant, agent, created_at, id);
create index requests_by_age on requests (opened_at, id) where outcome is null;
