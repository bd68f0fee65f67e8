-- Up Migration

-- An older worker would send the model a task without its files.
update deployment set oldest_schema_served = 17;

create table files (
  tenant text not null,
  sha256 text not null,
  -- What the bytes are. All text is text/plain here, whatever a task calls it.
  kind text not null,
  -- An estimate of what it takes of a model's context.
  tokens integer not null,
  data bytea not null,
  primary key (tenant, sha256)
);
-- PDFs and images are compressed already.
alter table files alter column data set storage external;

-- Null for a task with none. The list is on the task's row, so that its prompts and requests need no further query.
alter table tasks add column files json;

-- These two tables say who may read a file, and keep `prune` from dropping it.
create table task_files (
  task_id text not null references tasks,
  tenant text not null,
  sha256 text not null,
  primary key (task_id, sha256),
  foreign key (tenant, sha256) references files
);
create index task_files_by_file on task_files (tenant, sha256);

create table uploads (
  tenant text not null,
  sha256 text not null,
  -- Who may read it. Empty unless they sent the bytes, and the HTTP door has verified their token.
  subject text not null,
  -- The submission that it is kept for. Empty if there is none yet.
  task_id text not null,
  created_at timestamptz not null default now(),
  primary key (tenant, sha256, subject, task_id),
  foreign key (tenant, sha256) references files
);
