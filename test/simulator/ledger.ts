// A real PostgreSQL with the real schema, whose clock the simulator sets, and which it can back up and restore.
import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { openDatabase } from '../../store/database.js';
import { takeEvents } from '../../store/events.js';
import { createDatabase, migrate } from '../../store/schema.js';

/** Found before PostgreSQL's own functions of these names. Each reading of the clock takes a millisecond. */
const clockIn = (database) => `
  create schema simulator;
  create unlogged sequence simulator.ms;
  select nextval('simulator.ms');
  create function simulator.now() returns timestamptz stable language plpgsql
    as $$ begin return to_timestamp(0) + pg_sequence_last_value('simulator.ms') * interval '1 ms'; end $$;
  create function simulator.clock_timestamp() returns timestamptz language sql
    as $$ select to_timestamp(0) + nextval('simulator.ms') * interval '1 ms' $$;
  create unlogged sequence simulator.servers;
  select nextval('simulator.servers');
  create function simulator.pg_postmaster_start_time() returns timestamptz language sql
    as $$ select to_timestamp(pg_sequence_last_value('simulator.servers')) $$;
  create function simulator.random() returns float8 language sql as 'select 0::float8';
  alter database ${database} set search_path = public, simulator, pg_catalog;
  alter database ${database} set jit = off;
  alter database ${database} set plan_cache_mode = force_generic_plan`;

/** No table is logged, so no commit waits for the disk. Foreign keys form a circle, and come off for that change. */
const UNLOG = `do $$ declare each record; keys text[]; key text; begin
  select array_agg(format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)))
    into keys from pg_constraint where contype = 'f';
  for each in select conrelid::regclass as name, conname from pg_constraint where contype = 'f' loop
    execute format('alter table %s drop constraint %I', each.name, each.conname);
  end loop;
  for each in select tablename from pg_tables where schemaname = 'public' loop
    execute format('alter table %I set unlogged, set (autovacuum_enabled = false)', each.tablename);
    execute format('create unlogged table simulator.%I as table %I with no data', 'old_' || each.tablename, each.tablename);
  end loop;
  foreach key in array keys loop execute key; end loop;
end $$`;

const TABLES = `
  select table_name as name, string_agg(quote_ident(column_name), ', ') filter (where is_generated = 'NEVER') as columns,
    bool_or(is_identity = 'YES') as counted
  from information_schema.columns
  where table_schema = 'public' and table_name not in ('deployment', 'countersign_migrations') group by 1`;

const countingOn = ({ name, counted }) =>
  counted ? `select setval(pg_get_serial_sequence('${name}', 'id'), coalesce(max(id), 0) + 1, false) from ${name}` : '';

export async function openLedger(serverUrl) {
  const name = `simulator_${randomUUID().slice(0, 8)}`;
  const url = await createDatabase(serverUrl, name);
  const admin = new pg.Client(url);
  await admin.connect();
  await admin.query(clockIn(name));
  await migrate(url);
  // As a replica, this session fires no trigger and checks no foreign key, like `pg_restore`.
  await admin.query(
    `set search_path = public, simulator, pg_catalog; ${UNLOG}; set session_replication_role = replica`,
  );
  const { rows: tables } = await admin.query(TABLES);
  const forEach = (statement) => admin.query(tables.map(statement).join(';'));
  const replaceServer = () => admin.query(`select nextval('simulator.servers')`);
  const database = openDatabase(url);
  return {
    database,
    // `truncate` would make new files, and have every statement planned again.
    async empty() {
      await forEach((table) => `delete from ${table.name}; ${countingOn(table)}`);
      await replaceServer();
      await admin.query(`vacuum ${tables.map((table) => table.name)}`);
    },
    backUp: () =>
      forEach(({ name }) => `delete from simulator.old_${name}; insert into simulator.old_${name} table ${name}`),
    restore: () =>
      forEach(
        ({ name, columns, counted }) => `delete from ${name};
          insert into ${name} (${columns}) overriding system value select ${columns} from simulator.old_${name};
          ${countingOn({ name, counted })}`,
      ),
    replaceServer,
    close: () => Promise.all([admin.end(), database.close()]),
  };
}

/** The rows that the checker and the moves read. It takes the events as `notify` would, and sets the clock. */
export async function look(sql, now) {
  const [{ hasEvents, ...rows }] = await sql`
    select (select json_agg(t order by id) from (select id, tenant, subject, state, stop, error ->> 'code' as code, undoes, run, batch, agent from tasks) t) as tasks,
      (select json_agg(c order by "taskId", key) from (
        select key, task_id as "taskId", tool, status, replayed, replays, edits, shown, delay, amount, payee from calls where mutating) c) as calls,
      (select json_agg(e order by key) from (
        select key, task_id as "taskId", tool, state, settlement, fence, stub, undoes, amount_minor as cents from effects) e) as effects,
      (select json_agg(r order by task_id, number) from (
        select id, task_id, number, topic, kind, outcome, body::text from requests) r) as requests,
      (select json_agg(f order by set_at) from (
        select id, reason, set_at, loss and recovered_at is null as unrecovered from freezes where lifted_at is null) f) as freezes,
      (select json_agg(d order by id) from (
        select deliveries.id, request_id as request, coalesce(deliveries.jws, list.jws) as jws, receipt
        from deliveries left join decision_lists as list on list.id = list_id
        where receipt is not null and coalesce(deliveries.jws, list.jws) is not null) d) as receipts,
      (select json_agg(request_id order by id) from deliveries where receipt is null) as unjudged,
      (select json_agg(task_id order by task_id) from submissions where error is null) as queued,
      (select json_agg(task_id order by task_id) from submissions where error is null and stop is null) as unstopped,
      (select json_agg(s order by key) from (
        select key, task_id as "taskId", status, shown from calls where tool = 'split') s) as splits,
      (select json_agg(batch order by batch) from batches) as batches,
      (select json_agg(task_id order by task_id) from undos where ended_at is null) as undos,
      (select json_agg(json_build_object('key', key, 'due', due_at <= now())) from watches) as watches,
      exists (select from events where due_at <= now()) as has_events,
      setval('simulator.ms', greatest(${now}::bigint, pg_sequence_last_value('simulator.ms'))) as now`;
  const events = hasEvents ? await takeEvents(sql, 1_000_000) : [];
  return Object.fromEntries(Object.entries({ ...rows, events }).map(([name, value]) => [name, value ?? []]));
}
