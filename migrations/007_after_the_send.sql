-- Up Migration

-- An applied effect whose bank is still asked about it. The row goes when the watch ends.
create table watches (
  key text primary key references effects,
  tool text not null,
  -- A copy, because a watch outlives `prune`.
  input json not null,
  accepted_at timestamptz not null default clock_timestamp(),
  -- While it is pending, when it is overdue. Once it has settled, when the watch ends.
  until_at timestamptz not null,
  due_at timestamptz not null,
  -- Counts `effects check`, so that a hint which comes during a check is not lost.
  hints integer not null default 0,
  failing_at timestamptz,
  last_error text,
  overdue boolean not null default false
);
create index watches_due on watches (due_at);
create index watches_until on watches (until_at) where not overdue;
create index watches_failing on watches (failing_at) where failing_at is not null and not overdue;

-- The effect whose result a call repeats, or waits for.
alter table calls add column replays text;
create index calls_replaying on calls (replays) where replays is not null;

alter table tasks
  -- Set on a task that is the undo of an effect.
  add column undoes text references effects,
  add column asked_by text,
  -- Why it takes a signature even if its tool asks for none.
  add column must_sign text;

create index effects_by_undone on effects (undoes) where undoes is not null;
create index effects_released on effects (tenant, args_hash) where state = 'released';

-- The undoing of a task's effects, one after another.
create table undos (
  id bigint generated always as identity primary key,
  task_id text not null references tasks,
  -- Null for an agent's `onFailure`.
  asked_by text,
  reason json not null,
  -- The task of its latest step.
  step_id text references tasks,
  progress_at timestamptz not null default now(),
  ended_at timestamptz,
  -- Why it stopped early.
  problem json
);
create unique index undos_one_open on undos (task_id) where ended_at is null;

-- An outbox for Temporal: a task's workflow is to be started, or to look at its rows again.
create table nudges (
  id bigint generated always as identity primary key,
  task_id text not null,
  what text not null check (what in ('start', 'recheck'))
);
