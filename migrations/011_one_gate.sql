-- Up Migration

-- The gate alone decides what is claimed, and an older worker would claim without it.
update deployment set oldest_schema_served = 11;
drop trigger check_claim on effects;
drop function check_claim;
alter table requests drop column due_at;

-- Keys and names are normalised in TypeScript, where `store/fills.ts` also does it for the rows that are here already.
drop index calls_rejected, effects_spent_on_payee;
alter table effects drop column folded_key;
drop function folded;

alter table calls
  -- Null unless there are several.
  add column business_keys json,
  add column payee text,
  add column payee_id text,
  add column account text;
update calls set (business_key, payee) = (effects.business_key, effects.payee) from effects
where effects.key = calls.key and (effects.business_key, effects.payee) is distinct from (calls.business_key, null);
create index calls_rejected on calls (args_hash) where status = 'rejected' and business_key is null;

alter table effects
  add column business_keys json,
  add column payee_id text,
  add column account text,
  add column normal_payee text;
create index effects_to_name on effects (tenant, normal_payee, sent_at) where state = 'applied' and normal_payee is not null;
create index effects_to_id on effects (tenant, payee_id, sent_at) where state = 'applied' and payee_id is not null;
create index effects_to_account on effects (tenant, account) where state = 'applied' and account is not null;

-- The applied effects of a payee, who is known by its ID, and by its name where either side has none.
create function paid_to(of_tenant text, id text, name text) returns setof effects language sql stable as $$
select * from effects where tenant = of_tenant and state = 'applied' and payee_id = id
union all
select * from effects where tenant = of_tenant and state = 'applied' and normal_payee = name and (payee_id is null or id is null)
$$;

-- Each business key of a call that has come to the gate. A call and its effect have one key, and the effect may be to come.
-- Not unique by business key: a key is free again after a return, and old rows may share one.
create table effect_keys (
  effect_key text not null references calls on delete cascade,
  tenant text not null,
  business_key text not null,
  caseless text not null,
  primary key (effect_key, business_key)
);
create index effect_keys_shared on effect_keys (caseless, tenant);
drop index effects_by_business_key;

-- Rows that are only ever locked, because PostgreSQL has room for few advisory locks and a call may have 1,000 keys.
create table key_locks (
  tenant text not null,
  caseless text not null,
  primary key (tenant, caseless)
);

-- What every event about a call says of it.
create function call_facts(call calls) returns jsonb language sql immutable as $$
select jsonb_build_object('key', call.key, 'tool', call.tool, 'businessKey', call.business_key, 'amount', call.amount)
  || jsonb_strip_nulls(jsonb_build_object('businessKeys', call.business_keys))
$$;

-- From here on a null `retry_at` always means that there is no timer. It also stood for "at once".
update calls set retry_at = now()
where status is null and delay is not null and retry_at is null and delay ->> 'settlement' is null
  and (exists (select from tasks where id = task_id and stop is not null)
    or not exists (select from requests where task_id = calls.task_id and topic = key and outcome is null));

-- A terminated task resends nothing.
update tasks set stop = error
where state = 'failed' and stop is null and id in (select task_id from effects where state in ('in_flight', 'unknown'));

-- The tasks with a call that waits, and that has one of this call's business keys.
create function tasks_waiting_on(call_key text) returns setof text language sql stable as $$
select distinct task_id
from effect_keys as own join effect_keys as shared using (tenant, caseless) join calls on calls.key = shared.effect_key
where own.effect_key = call_key and calls.key <> call_key and status is null and delay ->> 'status' = 'blocked'
  and delay ->> 'settlement' is null
$$;
create index calls_blocked on calls (key) where status is null and delay ->> 'status' = 'blocked';

-- A limit now says which tools it leaves out. Until a worker publishes its own, each counts them all.
update configs set limits = (
  select coalesce(json_agg(each::jsonb || '{"otherTools":[]}'), '[]') from json_array_elements(limits) as each
);
