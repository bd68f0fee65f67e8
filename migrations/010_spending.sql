-- Up Migration

-- What is applied, by the hour of its send, so that a long window costs a limit no more than a short one.
create table spending (
  tenant text not null,
  currency text not null,
  hour timestamptz not null,
  tool text not null,
  amount_minor numeric not null,
  primary key (tenant, currency, hour, tool)
);

create function hour_of(moment timestamptz) returns timestamptz language sql immutable parallel safe as $$
select date_trunc('hour', moment at time zone 'UTC') at time zone 'UTC'
$$;

-- By a trigger, so that it also counts what release 1's workers apply.
create function count_spending() returns trigger language plpgsql as $$
begin
  insert into spending as total
  select tenant, currency, hour_of(sent_at), tool, sum(amount_minor)
  from (values
    (old.tenant, old.currency, old.sent_at, old.tool, -old.amount_minor, old.state),
    (new.tenant, new.currency, new.sent_at, new.tool, new.amount_minor, new.state)
  ) as change (tenant, currency, sent_at, tool, amount_minor, state)
  where state = 'applied' and currency is not null
  group by 1, 2, 3, 4 having sum(amount_minor) <> 0
  on conflict (tenant, currency, hour, tool) do update set amount_minor = total.amount_minor + excluded.amount_minor;
  return null;
end $$;

create trigger count_spending after insert or delete or update of state, sent_at on effects
  for each row execute function count_spending();

insert into spending
select tenant, currency, hour_of(sent_at), tool, sum(amount_minor) from effects
where state = 'applied' and currency is not null group by 1, 2, 3, 4;

create index effects_spent_on_payee on effects (tenant, currency, lower(folded(payee)), sent_at)
  where state = 'applied' and payee is not null;
