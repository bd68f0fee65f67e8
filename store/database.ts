import pg from 'pg';
import { CountersignError, messageOf } from '../protocol/errors.js';

/** Runs one statement. Interpolated values are parameters, never SQL. Rows come back as `fromRow` shapes them. */
export type Sql = <Row = never>(text: TemplateStringsArray, ...values: unknown[]) => Promise<Row[]>;

export interface Database {
  sql: Sql;
  transaction<Result>(work: (sql: Sql) => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
  readonly closed: boolean;
}

/** A `json` parameter. Undefined is SQL's null. */
export const json = (value: unknown): string | null => (value === undefined ? null : JSON.stringify(value));

const fieldNames = new Map<string, string>();

/** Columns become camelCase, and those that end in `_at` dates, also for a row that came through `to_json`. */
export function fromRow<Row>(row: object): Row {
  const shaped: Record<string, unknown> = {};
  for (const [column, value] of Object.entries(row)) {
    const field = fieldNames.get(column) ?? column.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
    fieldNames.set(column, field);
    shaped[field] = column.endsWith('_at') && typeof value === 'string' ? new Date(value) : value;
  }
  return shaped as Row;
}

/** For a statement that always returns one row. */
export function only<Row>([row]: Row[]): Row {
  if (row === undefined) throw new Error('The statement returned no row.');
  return row;
}

const statements = new Map<TemplateStringsArray, { name: string; text: string }>();

function sqlOn(client: pg.PoolClient): Sql {
  return async <Row>(parts: TemplateStringsArray, ...values: unknown[]) => {
    // Named, so that each connection plans a statement once.
    const statement = statements.get(parts) ?? {
      name: `countersign_${statements.size}`,
      text: parts.reduce((text, part, index) => `${text}$${index}${part}`),
    };
    statements.set(parts, statement);
    const { rows } = await client.query({ ...statement, values });
    return rows.map((row) => fromRow<Row>(row));
  };
}

function unreachable(url: string, cause: unknown): CountersignError {
  const where = URL.canParse(url) ? ` at ${new URL(url).host}` : '';
  return new CountersignError(
    'unavailable',
    `Cannot reach PostgreSQL${where} (${messageOf(cause)}). Check DATABASE_URL, or start \`countersign dev\`.`,
  );
}

export function openDatabase(url: string): Database & { connect(): Promise<pg.PoolClient> } {
  const pool = new pg.Pool({
    connectionString: url,
    max: 10,
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    // A worker that freezes inside a transaction must not hold its task's lock for long.
    idle_in_transaction_session_timeout: 5000,
    allowExitOnIdle: true,
  });
  // Unheard, these events end the process. The statement that meets the dead connection reports it.
  pool.on('error', () => {});
  pool.on('connect', (client) => client.on('error', () => {}));

  async function connect(): Promise<pg.PoolClient> {
    try {
      return await pool.connect();
    } catch (error) {
      throw unreachable(url, error);
    }
  }

  async function withClient<Result>(work: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
    const client = await connect();
    try {
      const result = await work(client);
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
    sql: (text, ...values) => withClient((client) => sqlOn(client)(text, ...values)),
    transaction: (work) =>
      withClient(async (client) => {
        await client.query('begin');
        const result = await work(sqlOn(client));
        await client.query('commit');
        return result;
      }),
    close: () => pool.end(),
    get closed() {
      return pool.ending;
    },
  };
}
