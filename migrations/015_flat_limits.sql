-- Up Migration

-- What has been spent, in totals for each hour, minute and second. So a limit or a mandate reads a few hundred totals and
-- the payments of one second, however many payments its window has.
drop trigger count_spending on effects;
drop function count_spending, hour_of;
drop table spending;
create table spending (
  tenant text not null,
  currency text not null,
  -- One of `totals_of`.
  whose text not null,
  span interval not null,
  start_at timestamptz not null,
  tool text not null,
  amount_minor numeric not null,
  primary key (tenant, whose, currency, span, start_at, tool)
) with (fillfactor = 80);

-- The totals that an effect counts towards. Money that has come back frees a limit, and does not free a mandate.
create function totals_of(effect effects) returns text[] language sql immutable parallel safe as $$
select array_remove(array['mandate ' || effect.mandate_id] || case when effect.state <> 'released' then array[
  'all', 'id ' || effect.payee_id, case when effect.payee_id is null then 'only named ' else 'also named ' end || effect.normal_payee
] end, null)
$$;

-- A payee is known by its ID, and by its name where either side has none. No effect counts towards both of these.
create function totals_of_payee(id text, name text) returns text[] language sql immutable parallel safe as $$
select array['only named ' || name, coalesce('id ' || id, 'also named ' || name)]
$$;

create function start_of(span interval, moment timestamptz) returns timestamptz language sql immutable parallel safe as $$
select timestamptz 'epoch' + floor(extract(epoch from moment - timestamptz 'epoch') / extract(epoch from span)) * span
$$;

create type spent as (tenant text, currency text, totals text[], sent_at timestamptz, tool text, amount_minor numeric);

-- The totals are locked in one order, so two groups of payments cannot deadlock on them.
create function add_spending(changes spent[]) returns void language plpgsql as $$
begin
  insert into spending as total
  select tenant, currency, whose, span, start_of(span, sent_at), tool, sum(amount_minor)
  from unnest(changes) as change, unnest(totals) as whose, unnest('{1 hour, 1 minute, 1 second}'::interval[]) as span
  group by 1, 2, 3, 4, 5, 6 having sum(amount_minor) <> 0 order by 1, 2, 3, 4, 5, 6
  on conflict (tenant, whose, currency, span, start_at, tool) do update
  set amount_minor = total.amount_minor + excluded.amount_minor;
end $$;

create function spent_by(effect effects, sign integer) returns setof spent language sql immutable as $$
select effect.tenant, effect.currency, totals_of(effect), effect.sent_at, effect.tool, sign * effect.amount_minor
where effect.state in ('applied', 'released') and effect.currency is not null
$$;

create function count_spending() returns trigger language plpgsql as $$
declare changes spent[] = '{}';
begin
  if tg_op <> 'DELETE' then changes = array(select change from added, spent_by(added, 1) as change); end if;
  if tg_op <> 'INSERT' then changes = changes || array(select change from removed, spent_by(removed, -1) as change); end if;
  if cardinality(changes) > 0 then perform add_spending(changes); end if;
  return null;
end $$;
create trigger count_added after insert on effects referencing new table as added
  for each statement execute function count_spending();
create trigger count_changed after update on effects referencing old table as removed new table as added
  for each statement execute function count_spending();
create trigger count_removed after delete on effects referencing old table as removed
  for each statement execute function count_spending();

select add_spending(array_agg(change)) from effects, spent_by(effects, 1) as change
group by effects.tenant, start_of('1 hour', effects.sent_at);

drop index effects_spent;
create index effects_spent on effects (tenant, currency, sent_at) where state in ('applied', 'released') and currency is not null;

-- What these totals have gained since a moment: whole hours, then whole minutes and seconds, and then single payments.
create function spent_since(of_tenant text, of_currency text, totals text[], since timestamptz)
returns table (tool text, amount_minor numeric) language sql stable as $$
select total.* from unnest(totals) as wanted, (values
    (interval '1 hour', timestamptz 'infinity'),
    ('1 minute', start_of('1 hour', since) + '1 hour'),
    ('1 second', start_of('1 minute', since) + '1 minute')
  ) as stretch (length, until), lateral (
    select tool, amount_minor from spending
    where tenant = of_tenant and whose = wanted and currency = of_currency and span = length and start_at > since and start_at < until
    offset 0
  ) as total
union all
select tool, amount_minor from effects
where tenant = of_tenant and currency = of_currency and state in ('applied', 'released') and sent_at > since
  and sent_at < start_of('1 second', since) + '1 second' and totals_of(effects) && totals
$$;

-- Whether a payee has been paid at this account. The account's index finds that at once, however often the payee was paid.
create function vouches(of_tenant text, id text, name text, at_account text) returns boolean language sql stable as $$
select exists (
  select from effects where tenant = of_tenant and account = at_account and state = 'applied'
    and coalesce(payee_id = id, normal_payee = name)
)
$$;
