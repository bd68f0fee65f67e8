-- Up Migration

-- An older worker would resend under a mandate that has ended, and count a deputy's signature on any day.
update deployment set oldest_schema_served = 14;

-- The mandates that people have granted. The bounds are in the request that they signed, and are read from there.
create table mandates (
  -- That of the task that asked for it.
  id text primary key references tasks,
  request_id text not null references requests,
  tenant text not null,
  tool text not null,
  granted_at timestamptz not null,
  until_at timestamptz not null,
  -- When `mandate.expiring` is due. Null once it has been raised.
  warn_at timestamptz,
  -- These two are written once.
  ended_at timestamptz,
  ending json
);
create index mandates_unended on mandates (tenant, tool) where ended_at is null;

-- No foreign key, since `recover` may enter a send whose mandate the database has lost too.
alter table effects add column mandate_id text;
create index effects_by_mandate on effects (mandate_id, sent_at) where mandate_id is not null;

-- The tools that may move money with nobody signing. Null until a worker of this release has said.
alter table configs add column unsigned_tools json, add column tool_names json not null default '[]';

-- How far the test kit's `fastForward` has brought the call's due date forward.
alter table calls add column skipped_ms float8 not null default 0;
