-- Up Migration

-- An event now leaves its outbox at once, as a notice for each hook that wants it.
alter table events drop column tries;

-- What one hook has yet to be told.
create table notices (
  hook text not null,
  event_id uuid not null,
  event json not null,
  -- For a hook that sums events up: those with one topic share a message.
  topic text,
  -- The request that it asks people to look at.
  request_id text,
  due_at timestamptz not null,
  failures integer not null default 0,
  primary key (hook, event_id)
);
create index notices_due on notices (hook, due_at);

-- The hooks that workers have had lately. A name holds no part of a URL.
create table hooks (
  name text primary key,
  -- The whole list that it was last seen in, which shows what has taken its place.
  listed_with text[] not null,
  seen_at timestamptz not null,
  -- When the next message may be posted to it, by any worker.
  free_at timestamptz not null default '-infinity'
);

-- A topic that keeps coming up is posted at growing intervals.
create table topics (
  hook text not null,
  topic text not null,
  began_at timestamptz not null,
  next_at timestamptz not null,
  primary key (hook, topic)
);

create or replace function call_facts(call calls) returns jsonb language sql immutable as $$
select jsonb_build_object('key', call.key, 'tool', call.tool, 'businessKey', call.business_key, 'amount', call.amount,
    'payee', call.payee)
  || jsonb_strip_nulls(jsonb_build_object('businessKeys', call.business_keys))
$$;
