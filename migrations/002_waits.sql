-- Up Migration

-- Release 1's workers may still be running, so whatever must hold for their writes too is done by the database.

-- How business keys and payees are compared: without invisible characters, in NFC, and trimmed.
create function folded(original text) returns text language sql immutable strict parallel safe as $fold$
select regexp_replace(
  normalize(regexp_replace(original,
    '[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]',
    '', 'g'), nfc),
  '^[\u0001-\u0020\u007f-\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+|[\u0001-\u0020\u007f-\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+$',
  '', 'g')
$fold$;

alter table effects
  -- Not unique: release 1 may have paid two keys that fold to one.
  add column folded_key text generated always as (folded(business_key)) stored,
  -- How long freezes have held its resends, which `pollFor` does not count.
  add column paused_ms float8 not null default 0,
  -- What the bank has made of an applied effect. Null if its tool has no `settlement`.
  add column settlement text check (settlement in ('pending', 'settled', 'returned')),
  add column settlement_at timestamptz,
  -- The effect that this one reverses.
  add column undoes text references effects;
create index effects_by_folded_key on effects (tenant, folded_key) where folded_key is not null;

alter table calls
  -- The call that an approver's edit replaced with this one.
  add column edits text,
  add column delayed_at timestamptz,
  -- Set while it is held. Calls in one line wait for the same thing.
  add column line text,
  -- Its place in line, which it keeps while it is signed anew.
  add column held_at timestamptz,
  add column woken_at timestamptz;
create index calls_held on calls (line, held_at) where line is not null and status is null;
create index calls_rejected on calls (folded(business_key)) where status = 'rejected';

alter table requests
  -- What today's approvers made of it when its workflow last asked. Null if nothing was amiss.
  add column notice text,
  -- The body's `dueAt`. SQL cannot read a body, which may hold a NUL.
  add column due_at timestamptz,
  -- When the sweeper last saw to it that an open release has a workflow.
  add column checked_at timestamptz;
create index requests_open on requests (id) where outcome is null;

alter table tasks
  -- Temporal has no workflow for it, not even a closed one.
  add column lost_at timestamptz;

alter table revocations add column revoked_by text;

-- An event about a freeze belongs to no task.
alter table events alter column task_id drop not null, add column tenant text;

create table freezes (
  id text primary key default 'freeze-' || left(md5(gen_random_uuid()::text), 8),
  -- Null stands for all.
  tenant text,
  tool text,
  reason text not null,
  set_by text not null,
  set_at timestamptz not null default clock_timestamp(),
  lifted_at timestamptz,
  -- The operator's signature, with what it covers and their public key.
  lifting json
);
create index freezes_in_force on freezes (set_at) where lifted_at is null;

create function like_pattern(glob text) returns text language sql immutable strict parallel safe as $$
select translate(regexp_replace(glob, '[\\%_]', '\\\&', 'g'), '*', '%')
$$;

-- The oldest freeze over a tenant's tool. Its lock lasts to the end of the transaction, and `freeze` waits for it.
create function freeze_over(of_tenant text, of_tool text) returns setof freezes language plpgsql as $$
begin
  perform pg_advisory_xact_lock_shared(hashtextextended('freezes ' || current_schema(), 0));
  return query select * from freezes
    where lifted_at is null and coalesce(tenant = of_tenant, true) and coalesce(of_tool like like_pattern(tool), true)
    order by set_at limit 1;
end $$;

create function check_claim() returns trigger language plpgsql as $$
begin
  if exists (select from freeze_over(new.tenant, new.tool)) then
    raise 'Payments are frozen, so nothing is sent.';
  end if;
  if exists (select from requests where id = new.approval_id and outcome is distinct from 'approve') then
    raise 'Its approval was withdrawn, so nothing is sent.';
  end if;
  if exists (select from requests where id = new.approval_id and due_at > clock_timestamp()) then
    raise 'The date that was signed has not come, so nothing is sent.';
  end if;
  return new;
end $$;

create trigger check_claim before insert or update of fence on effects
  for each row when (new.state = 'in_flight') execute function check_claim();

-- A row is there from a first send that ends unknown, until the provider gives a definite answer.
create table breakers (
  tenant text not null,
  tool text not null,
  unknowns integer not null default 1,
  since timestamptz not null default clock_timestamp(),
  -- The next call is let through then.
  probe_at timestamptz not null,
  primary key (tenant, tool)
);

-- The wait for a probe is as long as the trouble has lasted, from two seconds to five minutes.
create function next_probe(since timestamptz) returns timestamptz language sql as $$
select clock_timestamp() + least(greatest(clock_timestamp() - since, interval '2 s'), interval '5 min')
$$;

-- What a worker's config says, for commands that have the database and no config.
create table configs (
  task_queue text primary key,
  approvers json not null,
  limits json not null,
  published_at timestamptz not null default now()
);

-- Each definition that a mutating tool has had, so that a person can be told what changed.
create table definitions (
  fingerprint text primary key,
  effect text not null,
  input json not null
);
