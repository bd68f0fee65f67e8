-- Up Migration

-- One signature over many requests. Each of its entries is a row of `deliveries`, and then of `decisions`.
create table decision_lists (
  id uuid primary key default gen_random_uuid(),
  tenant text not null,
  sent_by text not null,
  jws text not null,
  count integer not null,
  -- As they came, with those that name no request, since the root covers all. Null once each has been judged.
  entries text,
  -- A row of `decisions` needs its signature. Any other list goes with its receipts.
  kept boolean not null default false,
  created_at timestamptz not null default now()
);
alter table decision_lists alter column entries set storage external;
create index decision_lists_passing on decision_lists (created_at) where not kept;

alter table deliveries alter column jws drop not null, add column list_id uuid, add column place integer;
create index deliveries_of_list on deliveries (list_id) where list_id is not null;
-- Without the entries of lists. The planner takes any index of all that is unjudged for a short one, and would read it
-- whole for each task of a list.
create index deliveries_signalled on deliveries (touched_at) where receipt is null and list_id is null;

-- `place` and `path` prove that the entry is in the list.
alter table decisions alter column jws drop not null, add column list_id uuid, add column place integer, add column path bytea;

create function jws_of(decision decisions) returns text language sql stable as $$
select coalesce(decision.jws, (select jws from decision_lists where id = decision.list_id))
$$;

create function proof_of(decision decisions) returns json language sql stable as $$
select case when decision.path is not null then json_build_object('place', decision.place, 'path', encode(decision.path, 'hex')) end
$$;
