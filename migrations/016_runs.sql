-- Up Migration

-- One workflow for a file of direct calls.
create table runs (
  -- That of its workflow.
  id text primary key,
  tenant text not null,
  batch text not null,
  task_queue text not null,
  size integer not null,
  -- The token is checked as of this time.
  created_at timestamptz not null default now(),
  checked_at timestamptz not null default now(),
  -- When its workflow was last given the counts and totals that it shows.
  tallied_at timestamptz,
  -- Its workflow was cancelled in Temporal.
  cancelled boolean not null default false,
  ended_at timestamptz
);
create index runs_open on runs (checked_at) where ended_at is null;

-- Some of a run's calls with its token, sealed to the deployment's key. The row goes once they are admitted or refused.
create table run_parts (
  run text not null references runs on delete cascade deferrable initially deferred,
  -- The number of its first line.
  number integer not null,
  envelope text not null,
  primary key (run, number)
);

-- A line that is queued has a submission like any task, and its envelope is in a part of its run.
alter table submissions add column run text;
create index submissions_by_batch on submissions (batch, tenant) where batch is not null;
drop index submissions_queued;
create index submissions_queued on submissions (checked_at) where error is null and run is null;

-- The run whose workflow serves the task. Null for a task with a workflow of its own.
alter table tasks add column run text;
drop index tasks_running;
create index tasks_running on tasks (checked_at) where state = 'running' and run is null;

-- What a run has yet to see to its end. The row goes when the line ends, or gets a workflow of its own.
create table run_lines (
  task_id text primary key,
  run text not null,
  number integer not null,
  tool text not null,
  call_key text not null,
  -- When it is next to be looked at. Null if only a change of its rows can move it.
  due_at timestamptz default now(),
  -- Counts such changes, so that one which comes while the line is looked at is not slept through.
  wakes integer not null default 0,
  -- How often an activity has failed on its group.
  failures integer not null default 0,
  unique (run, number)
);
create index run_lines_due on run_lines (run, due_at, number);

-- The sweeper looks for these every second, among the open requests of whole runs.
create index requests_to_release on requests (checked_at) where outcome is null and kind = 'release';

-- When its line was taken up again, after its approval had expired.
alter table calls add column renewed_at timestamptz;

alter table nudges drop constraint nudges_what_check, add check (what in ('start', 'recheck', 'leave'));

-- A batch that has yet to raise `batch.finished`.
create table batches (
  tenant text not null,
  batch text not null,
  -- Whether it has raised `batch.ready` since it last gained a task or a request for approval.
  ready boolean not null default false,
  changed_at timestamptz not null default now(),
  due_at timestamptz not null,
  primary key (tenant, batch)
);
create index tasks_open_in_batch on tasks (batch, tenant, created_at) where state = 'running' and batch is not null;

-- What a running task is at. One that is stuck counts as waiting, so that it does not keep the others from their signers.
create function stage_of(task tasks) returns text language sql stable as $$
select case
  when exists (select from requests where task_id = task.id and outcome is null and kind <> 'release') then 'asking'
  when task.lost_at is not null or task.stalled_at >= task.progress_at or exists (
    select from calls where task_id = task.id and status is null and (delay is not null or approved_as(calls) is not null
      or exists (select from effects where key = calls.key and state <> 'not_applied'))
      and (clock_of(delay) is distinct from 'own' or task.requests_opened > 0)
  ) then 'waiting'
  else 'preparing' end
$$;
