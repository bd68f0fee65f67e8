import { createHash } from 'node:crypto';
import pg from 'pg';
import { remembering } from '../protocol/groups.js';
import { checkEncryption, connectionFailed, statementFailed } from './connection.js';

/** Runs one statement. Interpolated values are parameters, never SQL. Rows come back as `fromRow` shapes them. */
export type Sql = <Row = never>(text: TemplateStringsArray, ...values: unknown[]) => Promise<Row[]>;

export interface Database {
  sql: Sql;
  /** Statements that are started together take one round trip, run in order, and each see what came before. */
  transaction<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
  readonly closed: boolean;
  /** True while a statement has gone unanswered for a quarter of its deadline. */
  readonly stalled: boolean;
}

export interface DatabaseTarget {
  url: string;
  /** Default: wherever the account's own `search_path` leads. */
  schema?: string;
  /** How long a statement may go unanswered. Default: 20 seconds. */
  deadlineMs?: number;
}

/** A `json` parameter. Undefined is SQL's null. */
export const json = (value: unknown): string | null => (value === undefined ? null : JSON.stringify(value));

/**
 * Gives each field of a list as an array, for `unnest`. Unlike a list in JSON, an array of `json` may hold a NUL.
 * A busy statement limits its list to the list's own length. PostgreSQL then keeps one plan, which looks up each item
 * by its index. Without the limit it expects ten items, and so plans a shorter list afresh every time.
 */
export const columnsOf =
  <Item>(items: Item[]) =>
  <Field extends keyof Item>(field: Field): Item[Field][] =>
    items.map((item) => item[field]);

const fieldOf = remembering(1000, (column) => ({
  name: column.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
  isDate: column.endsWith('_at'),
}));

/** Columns become camelCase, and those that end in `_at` dates, also for a row that came through `to_json`. */
export function fromRow<Row>(row: object): Row {
  const shaped: Record<string, unknown> = {};
  for (const column in row) {
    const { name, isDate } = fieldOf(column);
    const value: unknown = row[column as keyof object];
    shaped[name] = isDate && typeof value === 'string' ? new Date(value) : value;
  }
  return shaped as Row;
}

/** For a statement that always returns one row. */
export function only<Row>([row]: Row[]): Row {
  if (row === undefined) throw new Error('The statement returned no row.');
  return row;
}

export const targetOf = (target: string | DatabaseTarget): DatabaseTarget =>
  typeof target === 'string' ? { url: target } : target;

const DEADLINE_MS = 20_000;
/** A new session has cold caches and no plans, so one is kept through a lull. Networks drop it after four minutes. */
export const IDLE_MS = 180_000;

/** All that the ledger relies on. The server's defaults may be anything. */
function settingsFor({ schema, deadlineMs = DEADLINE_MS }: DatabaseTarget): string[] {
  return [
    // A claim must be on disk before its money moves.
    'synchronous_commit = on',
    // A server that is merely slow gives up first, and so frees its locks.
    `statement_timeout = ${Math.round(deadlineMs * 0.75)}`,
    // A worker that freezes inside a transaction must not hold its task's lock for long.
    'idle_in_transaction_session_timeout = 5000',
    // Compiling takes longer than any of these statements does.
    'jit = off',
    // The driver reads no other format.
    'datestyle = iso',
    ...(schema ? [`search_path = ${pg.escapeIdentifier(schema)}, pg_temp`] : []),
  ];
}

/** A statement that follows a lock must see what the lock's last holder wrote. */
const ISOLATION = 'isolation level read committed';

/** Every transaction begins with the settings, because a pooler keeps no session's settings. */
export const beginning = (target: DatabaseTarget): string =>
  [`begin ${ISOLATION}`, ...settingsFor(target)].join('; set local ');

/** Gives the settings to a session of our own, so that a lone statement needs no `begin`. */
const sessionSetup = (target: DatabaseTarget): string =>
  [`set session characteristics as transaction ${ISOLATION}`, ...settingsFor(target)].join('; set ');

const statements = new WeakMap<TemplateStringsArray, { name?: string; text: string }>();

/**
 * A statement is named by its text, so that a name means the same in every process. A statement with filters that may
 * be absent starts with `-- replan` and gets no name, or PostgreSQL may settle on one plan for all of them, which uses
 * the index of none.
 */
function statementOf(parts: TemplateStringsArray): { name?: string; text: string } {
  const known = statements.get(parts);
  if (known) return known;
  const text = parts.reduce((before, part, index) => `${before}$${index}${part}`);
  const name = `countersign_${createHash('sha256').update(text).digest('base64url')}`;
  const statement = text.startsWith('-- replan') ? { text } : { name, text };
  statements.set(parts, statement);
  return statement;
}

interface Connection {
  send(query: pg.QueryConfig): Promise<pg.QueryResult>;
  sql: Sql;
  /** False through a pooler. */
  ownSession: boolean;
}

/** `named`: each statement is planned once in this session. */
export function sqlOver(send: Connection['send'], named: boolean): Sql {
  return async <Row>(parts: TemplateStringsArray, ...values: unknown[]): Promise<Row[]> => {
    const { name, text } = statementOf(parts);
    const result = await send({ name: named ? name : undefined, text, values });
    return result.rows.map((row) => fromRow<Row>(row));
  };
}

async function commit({ send }: Connection): Promise<void> {
  // After a failed statement PostgreSQL takes `commit` for `rollback`, and reports no error.
  const { command } = await send({ text: 'commit' });
  if (command !== 'COMMIT') throw new Error('The transaction was rolled back, because a statement in it failed.');
}

export function openDatabase(given: string | DatabaseTarget): Database & { connect(): Promise<pg.PoolClient> } {
  const target = targetOf(given);
  const { url, deadlineMs = DEADLINE_MS } = target;
  checkEncryption(url);
  const begin = { text: beginning(target) };
  const pool = new pg.Pool({
    connectionString: url,
    max: 10,
    connectionTimeoutMillis: 5000,
    idleTimeoutMillis: IDLE_MS,
    keepAlive: true,
    allowExitOnIdle: true,
    // With pipelining, `begin` and `commit` need no round trips of their own.
    pipeline: true,
  });
  // An `error` event with no listener ends the process. The statement that meets the dead connection reports it.
  pool.on('error', () => {});
  pool.on('connect', (client) => client.on('error', () => {}));
  const unanswered = new Set<{ sentAt: number }>();
  const connections = new WeakMap<pg.PoolClient, Connection>();

  const connect = (): Promise<pg.PoolClient> =>
    pool.connect().catch((error: unknown) => Promise.reject(connectionFailed(url, error)));

  /** The deadline is kept here too, because after a failover there may be no server to keep it. */
  async function sendOn(client: pg.PoolClient, query: pg.QueryConfig): Promise<pg.QueryResult> {
    const sent = { sentAt: performance.now() };
    const giveUp = (): void => {
      if (unanswered.has(sent)) client.connection.stream.destroy(new Error(`no answer within ${deadlineMs / 1000} s`));
    };
    // If it was this process that stood still, the answer is in the socket, and is read first.
    const timer = setTimeout(() => setImmediate(giveUp), deadlineMs);
    unanswered.add(sent);
    // Statements that are sent together go out in one write.
    const { stream } = client.connection;
    stream.cork();
    process.nextTick(() => stream.uncork());
    try {
      return await client.query(query);
    } catch (error) {
      throw statementFailed(url, error);
    } finally {
      clearTimeout(timer);
      unanswered.delete(sent);
    }
  }

  async function connectionOver(client: pg.PoolClient): Promise<Connection> {
    const send = (query: pg.QueryConfig): Promise<pg.QueryResult> => sendOn(client, query);
    // A named statement is planned once, but lives in one session. A pooler swaps sessions, and makes up a process ID.
    const { rows } = await send({ text: 'select pg_backend_pid() as pid' });
    const ownSession = 'processID' in client && client.processID === rows[0].pid;
    if (ownSession) await send({ text: sessionSetup(target) });
    const connection = { send, sql: sqlOver(send, ownSession), ownSession };
    connections.set(client, connection);
    return connection;
  }

  async function withConnection<Result>(work: (connection: Connection) => Promise<Result>): Promise<Result> {
    const client = await connect();
    try {
      const result = await work(connections.get(client) ?? (await connectionOver(client)));
      client.release();
      return result;
    } catch (error) {
      // Closing the connection rolls back, whatever state it is in.
      client.release(true);
      throw error;
    }
  }

  return {
    connect,
    sql: <Row>(text: TemplateStringsArray, ...values: unknown[]) =>
      withConnection(async (connection) => {
        if (connection.ownSession) return connection.sql<Row>(text, ...values);
        const steps = [connection.send(begin), connection.sql<Row>(text, ...values), commit(connection)] as const;
        return (await Promise.all(steps))[1];
      }),
    transaction: (work) =>
      withConnection(async (connection) => {
        const [, result] = await Promise.all([connection.send(begin), (async () => work(connection.sql))()]);
        await commit(connection);
        return result;
      }),
    close: () => pool.end(),
    get closed() {
      return pool.ending;
    },
    get stalled() {
      const [oldest] = unanswered;
      return oldest !== undefined && performance.now() - oldest.sentAt > deadlineMs / 4;
    },
  };
}

/** The database's clock, by which everything is dated. */
export const clockOf = async (sql: Sql): Promise<Date> => only(await sql<{ now: Date }>`select now()`).now;

/** Takes advisory locks to the end of the transaction. The names are sorted, so that two callers cannot deadlock. */
export async function lockNames(sql: Sql, names: string[]): Promise<void> {
  const sorted = [...new Set(names)].sort();
  await sql`select pg_advisory_xact_lock(hashtextextended(name, 0)) from unnest(${sorted}::text[]) as name`;
}
