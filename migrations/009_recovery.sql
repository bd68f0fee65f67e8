-- Up Migration

alter table freezes
  -- It was set because the ledger had gone back in time.
  add column loss boolean not null default false,
  add column recovered_at timestamptz,
  add check (lifted_at is null or not loss or recovered_at is not null);
create index freezes_for_loss on freezes (set_at) where loss;

-- `recover` entered it, for a send that the ledger had forgotten. It is never sent again.
alter table effects add column stub boolean not null default false, add check (not stub or state <> 'in_flight');

-- One business key may have had several forgotten sends, of which the first was refused or came back.
drop index effects_hold_business_key;
create unique index effects_hold_business_key on effects (tenant, business_key)
  where state in ('in_flight', 'unknown', 'applied') and not contradicted and not stub;

create unique index effects_undone_once on effects (undoes)
  where undoes is not null and state in ('in_flight', 'unknown', 'applied') and not contradicted and not stub;
