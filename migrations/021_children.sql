-- Up Migration

alter table tasks
  -- The task that delegated it. No foreign key, since `recover` may enter a child whose parent is forgotten.
  add column parent text,
  -- An agent's child whose workflow has yet to be started.
  add column unstarted boolean not null default false,
  add column is_parent boolean not null default false;
create index tasks_by_parent on tasks (parent, created_at, id) where parent is not null;
create index tasks_open_children on tasks (parent, id) where parent is not null and state = 'running';
create index tasks_unstarted on tasks (parent, id) where unstarted and state = 'running';

-- A child that was refused has a submission that says why.
alter table submissions add column parent text;
create index submissions_by_parent on submissions (parent) where parent is not null;

alter table runs add column parent text;

-- The call has recorded its list, and only the end of its children gives it a result.
alter table calls add column delegating boolean not null default false;
create index calls_delegating on calls (key) where delegating and status is null;

-- Each call's list. Several calls of a task may name one child.
create table delegated (
  call_key text not null references calls on delete cascade,
  task_id text not null,
  number integer not null,
  -- The ID that the list gave it.
  name text not null,
  primary key (call_key, task_id)
);

-- A parent's stop is its children's in the same commit, so the gate finds it on the row that it locks. A trigger reads
-- afresh, and so also sees the children of a delegation whose lock the stop has waited for.
create function stop_children() returns trigger language plpgsql as $$
begin
  with stopped as (
    update tasks set stop = case when new.stop ->> 'code' = 'revoked' then new.stop else json_strip_nulls(
      json_build_object('code', 'cancelled', 'message', 'Its parent was stopped.', 'by', new.stop ->> 'by')) end
    where id = any(array(
      select id from tasks where parent = new.id and state = 'running' and stop is null order by id for no key update
    )) returning id, unstarted
  ), woken as (
    insert into nudges (task_id, what) select id, 'recheck' from stopped where not unstarted
  )
  update calls set retry_at = now() where task_id = any(array(select id from stopped)) and retry_at > now();
  return null;
end $$;
create trigger stop_children after update of stop on tasks
for each row when (new.is_parent and new.stop is not null) execute function stop_children();

create or replace function task_facts(task tasks) returns json language sql immutable as $$
select json_build_object('taskId', task.id, 'tenant', task.tenant, 'subject', task.subject, 'agent', task.agent,
  'fingerprint', task.fingerprint, 'undoes', task.undoes, 'parent', task.parent)
$$;

create or replace function clock_of(delay json) returns text language sql immutable as $$
select case when delay ->> 'status' in ('held', 'blocked', 'settlement', 'children') then 'others'
  when delay ->> 'status' = 'worker' then 'worker' when delay is not null then 'own' end
$$;

-- A parent waits only once none of its calls may yet delegate, so that its batch is not ready too early.
create or replace function stage_of(task tasks) returns text language sql stable as $$
select case
  when exists (select from requests where task_id = task.id and outcome is null and kind <> 'release') then 'asking'
  when task.lost_at is not null or task.stalled_at >= task.progress_at or exists (
    select from calls where task_id = task.id and status is null and not delegating
      and (delay is not null or approved_as(calls) is not null
        or exists (select from effects where key = calls.key and state <> 'not_applied'))
      and (clock_of(delay) is distinct from 'own' or task.requests_opened > 0)
  ) then 'waiting'
  when task.is_parent and (select bool_and(delegating) from calls where task_id = task.id and status is null and dispatched)
    then 'waiting'
  else 'preparing' end
$$;
