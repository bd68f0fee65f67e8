-- Up Migration

-- Set only under `retrieval.learn`, and cleared by the search that learns from the ended task.
alter table tasks add column to_learn boolean not null default false;
create index tasks_to_learn on tasks (tenant, ended_at) where to_learn and ended_at is not null;

-- What a tenant had asked for when a tool's call succeeded.
create table tool_uses (
  id bigint generated always as identity primary key,
  tenant text not null,
  tool text not null,
  text json not null,
  -- Null unless the text was embedded.
  embedder text,
  vector bytea,
  task_id text not null,
  step integer not null,
  -- A use goes with its turn, so release 1's `prune` drops it too.
  foreign key (task_id, step) references turns on delete cascade
);
create index tool_uses_by_tool on tool_uses (tenant, tool, id);
create index tool_uses_by_turn on tool_uses (task_id, step);
