-- Up Migration

-- Content is `json`, never `jsonb`: jsonb rejects NUL and lone surrogates, and a rejected result could strand a payment.

create table deployment (
  -- Signatures cover it, so that one made for staging never counts in production.
  id uuid not null default gen_random_uuid(),
  -- A migration that older workers cannot serve sets this to its own number.
  oldest_schema_served integer not null default 1,
  only_row boolean primary key default true check (only_row)
);
insert into deployment default values;

create table tasks (
  id text primary key,
  tenant text not null,
  subject text not null,
  scopes json not null,
  granted_at timestamptz not null,
  agent text not null,
  goal json not null,
  input json not null,
  fingerprint text not null,
  batch text,
  scheduled_at timestamptz,

  state text not null default 'running' check (state in ('running', 'completed', 'failed', 'cancelled')),
  stop json,
  output json,
  error json,

  -- The active sub-goal and the tools found for it.
  offer json,
  offer_step integer not null default 0,
  -- The first turn that the model still sees.
  context_from integer not null default 1,
  steps integer not null default 0,
  tokens bigint not null default 0,
  working_ms bigint not null default 0,
  requests_opened integer not null default 0,
  refused_decisions bigint not null default 0,

  created_at timestamptz not null default now(),
  progress_at timestamptz not null default now(),
  stalled_at timestamptz,
  checked_at timestamptz not null default now(),
  ended_at timestamptz,
  pruned_at timestamptz
);
create index tasks_running on tasks (checked_at) where state = 'running';
create index tasks_unpruned on tasks (ended_at) where ended_at is not null and pruned_at is null;

create table revocations (
  tenant text not null,
  subject text not null,
  revoked_at timestamptz not null default now(),
  primary key (tenant, subject)
);

-- Standing grants. A deleted one stays, so that the request that made it cannot be replayed.
create table schedules (
  grant_id text primary key,
  id text not null,
  name text not null,
  tenant text not null,
  subject text not null,
  scopes json not null,
  granted_at timestamptz not null,
  work json,
  cron text not null,
  time_zone text not null,
  paused boolean not null default false,
  active_at timestamptz not null default now(),
  deleted_at timestamptz
);
create unique index schedules_hold_id on schedules (id) where deleted_at is null;

create table turns (
  task_id text not null references tasks,
  step integer not null,
  content json not null,
  offered json not null,
  -- In the provider's order. Identical calls share a key, which is then listed twice.
  call_keys json not null,
  -- What the model is told after this turn's results.
  note json,
  -- Whether the next turn must give the agent's output.
  concluding boolean not null,
  created_at timestamptz not null default now(),
  primary key (task_id, step)
);

create table calls (
  key text primary key,
  task_id text not null references tasks,
  step integer not null,
  position integer not null,
  tool text not null,
  label text not null,
  mutating boolean not null,
  dispatched boolean not null,
  looping boolean not null,
  definition text,
  -- As the model gave them, and as the schema put them out.
  proposed json,
  args json,
  args_hash text not null,
  dropped_identity json,
  business_key text,
  amount json,

  -- Why the call waits on a timer, and until when.
  delay json,
  retry_at timestamptz,
  first_delayed_at timestamptz,
  throws integer not null default 0,

  -- The result, written once. `shown` is the JSON that the model reads.
  status text,
  replayed boolean not null default false,
  shown text,
  working_ms integer not null default 0,
  settled_at timestamptz
);
create index calls_by_step on calls (task_id, step);

-- The whole of each result that was too long to show.
create table long_results (
  key text primary key references calls on delete cascade,
  body text not null
);

-- The ledger. A row is written before its handler runs, and is never deleted.
create table effects (
  key text primary key references calls,
  task_id text not null references tasks,
  tenant text not null,
  tool text not null,
  business_key text,
  args json not null,
  args_hash text not null,
  preview json not null,
  currency text,
  amount_minor numeric check (amount_minor >= 0),
  payee text,
  -- Who had to approve it. They also decide whatever could make it happen again.
  rules json,
  approval_id text,
  -- The weakest `recovery` that any of its sends was made under.
  terms json not null,

  state text not null check (state in ('in_flight', 'unknown', 'applied', 'not_applied', 'released')),
  fence integer not null default 1,
  -- An earlier attempt may have been applied, so a later failure proves nothing.
  in_doubt boolean not null default false,
  -- The provider refused the latest resend, and would refuse another.
  resend_refused boolean not null default false,
  -- A send that had been found absent turned out to be applied, so it may have happened twice.
  contradicted boolean not null default false,
  last_error text,
  first_sent_at timestamptz not null,
  sent_at timestamptz not null,
  -- The latest attempt's deadline plus the tool's `settle`: nothing lands after this.
  quiet_at timestamptz not null
);
create unique index effects_hold_business_key on effects (tenant, business_key)
  where state in ('in_flight', 'unknown', 'applied') and not contradicted;
create index effects_contradicted on effects (tenant, business_key) where contradicted;
create index effects_spent on effects (tenant, currency, sent_at) where state = 'applied' and currency is not null;
create index effects_unsettled on effects (tenant) where state in ('in_flight', 'unknown');
create index effects_by_task on effects (task_id);
-- For `countersign effects`, which lists the newest first.
create index effects_by_time on effects (first_sent_at);
create index effects_by_tenant on effects (tenant, first_sent_at);
create index effects_by_tool on effects (tool, first_sent_at);
create index effects_by_state on effects (state, first_sent_at) where state <> 'applied';
create index effects_by_business_key on effects (business_key);

-- What happened to each effect, in order. Rows are only added.
create table attempts (
  id bigint generated always as identity primary key,
  key text not null references effects,
  fence integer not null,
  source text not null check (source in ('send', 'lookup', 'person')),
  event text not null,
  detail json,
  created_at timestamptz not null default clock_timestamp()
);
create index attempts_by_effect on attempts (key, id);

create table requests (
  id text primary key,
  task_id text not null references tasks,
  number integer not null,
  -- A call's key, or the model's node.
  topic text not null,
  kind text not null,
  -- The latest turn when it opened. An operator's guidance follows that turn.
  step integer not null,
  body json not null,
  trail json not null,
  -- Null while it is open.
  outcome text,
  reason json,
  closed_at timestamptz,
  -- It was closed behind its workflow's back, and the workflow has yet to be told.
  unannounced boolean not null default false
);
create unique index requests_one_open on requests (task_id, topic) where outcome is null;
create index requests_by_topic on requests (task_id, topic);
create index requests_unannounced on requests (id) where unannounced;

create table decisions (
  id bigint generated always as identity primary key,
  task_id text not null references tasks,
  request_id text references requests,
  jws text not null,
  counted boolean not null,
  receipt json not null,
  -- Set on those that counted.
  nonce text,
  subject text,
  name text,
  public_key text,
  verdict text,
  -- Tells a retried activity from a decision sent twice.
  delivery text,
  created_at timestamptz not null default clock_timestamp(),
  unique (request_id, nonce)
);
create index decisions_by_task on decisions (task_id);

-- An outbox for `notify`, written with the change that it reports.
create table events (
  id uuid primary key default gen_random_uuid(),
  task_id text not null references tasks,
  request_id text,
  details json not null,
  happens_at timestamptz not null,
  due_at timestamptz not null,
  tries integer not null default 0
);
create index events_due on events (due_at);
create index events_by_request on events (request_id);

create table tool_vectors (
  hash text primary key,
  vector bytea not null
);
