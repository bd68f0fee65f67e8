-- Up Migration

-- Release 1's workers add to `tokens` alone, so it may be more than the sum of input and output.
alter table tasks
  add column input_tokens bigint not null default 0,
  add column output_tokens bigint not null default 0,
  add column cached_tokens bigint not null default 0,
  -- Replies that were billed and could not be used. Each counts as a step of the budget.
  add column lost_replies integer not null default 0;
