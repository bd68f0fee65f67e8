-- Up Migration

-- A list is read a page at a time, from where the last page ended, so each has an index in its own order.

-- The body has the time too, but PostgreSQL reads no field of a `json` value that holds a NUL anywhere.
alter table requests add column opened_at timestamptz;
alter table requests alter column opened_at set default clock_timestamp();
update requests
set opened_at = coalesce(substring(body::text from '"openedAt":"([^"]+)","deadline":[^,]+}$')::timestamptz, now())
where outcome is null;

-- A task's ID starts with its tenant.
create index requests_inbox on requests (split_part(task_id, '/', 1), opened_at, id) where outcome is null;

create index tasks_by_tenant on tasks (tenant, created_at, id);
create index tasks_by_subject on tasks (tenant, subject, created_at, id);
create index tasks_by_batch on tasks (batch, created_at, id) where batch is not null;

create function micros_of(moment timestamptz) returns text language sql stable parallel safe as $$
select (extract(epoch from moment) * 1000000)::bigint::text
$$;

create function moment_of(micros text) returns timestamptz language sql stable parallel safe as $$
select to_timestamp(0) + micros::bigint * interval '1 microsecond'
$$;
