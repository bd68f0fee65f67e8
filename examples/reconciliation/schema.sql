-- The example's own books. Countersign's tables live elsewhere.
create table sales (
  reference text primary key,
  day date not null,
  cents integer not null
);

create table adjustments (
  id integer generated always as identity primary key,
  -- This constraint is what makes `resendWithin: 'forever'` true.
  idempotency_key text not null unique,
  day date not null,
  reference text not null,
  cents integer not null,
  note text not null
);
