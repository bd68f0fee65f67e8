import { createHash, randomUUID } from 'node:crypto';
import { lockKeys, saveKeys, sharersOf } from '../../../dist/store/business-keys.js';
import { type Database, only, openDatabase } from '../../../dist/store/database.js';
import { claim } from '../../../dist/store/ledger.js';
import { createDatabase, migrate } from '../../../dist/store/schema.js';
import { lockLimits, usageOf } from '../../../dist/store/spending.js';
import { withTask } from '../../../dist/store/tasks.js';
import type { Arena } from '../arena.js';
import { PAY } from '../job.js';
import { timed } from '../load.js';
import { median, type Report, table } from '../report.js';

const TENANT = 'acme';
const TASK = `${TENANT}/ledger`;
const DAY_MS = 86_400_000;
const amount = { value: '1250.00', currency: 'EUR' };

/** Adds applied payments of one tenant in one currency, spread evenly over the last year. */
async function fill({ sql }: Database, rows: number): Promise<void> {
  await sql`
    insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint)
    values (${TASK}, ${TENANT}, 'bench', '[]', now(), 'bench', '""', 'null', '')`;
  await sql`
    insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash, status)
    select encode(sha256(n::text::bytea), 'hex'), ${TASK}, n, 1, ${PAY}, '', true, true, false, '', 'ok'
    from generate_series(1, ${rows}::int) as n`;
  await sql`
    insert into effects (key, task_id, tenant, tool, business_key, args, args_hash, preview, currency, amount_minor,
      terms, state, first_sent_at, sent_at, quiet_at)
    select key, task_id, ${TENANT}, tool, 'pay:' || md5(key), json_build_object('invoiceId', step), key, 'null', 'EUR',
      125000, '{}', 'applied', at, at, at
    from calls, lateral (select now() - interval '365 days' * (1 - step::float / greatest(${rows}::int, 1))) as sent (at)
    order by step`;
  await sql`insert into effect_keys select key, tenant, business_key, business_key from effects`;
  await sql`insert into key_locks select tenant, business_key from effects`;
  await sql`
    insert into attempts (key, fence, source, event, gated)
    select key, 1, 'send', event, true from effects, unnest(array['sent', 'applied']) as event`;
}

/** The task's lock, the check of the business key, the claim and the commit. */
async function timeClaim(database: Database): Promise<number> {
  const key = createHash('sha256').update(randomUUID()).digest('hex');
  const businessKey = `pay:${randomUUID()}`;
  await database.sql`
    insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash)
    values (${key}, ${TASK}, 0, 1, ${PAY}, '', true, true, false, '')`;
  const keyed = { key, tenant: TENANT, businessKey };
  const unsigned = {
    rules: null,
    approvalId: null,
    mandateId: null,
    undoes: null,
    terms: { resendWithinMs: 0, lookup: false },
  };
  const intent = { ...keyed, ...unsigned, taskId: TASK, tool: PAY, args: {}, argsHash: '', preview: null, amount };
  const ms = await timed(() =>
    withTask(database, TASK, async ({ sql }) => {
      const [, sharers] = await Promise.all([lockKeys(sql, [keyed]), sharersOf(sql, [keyed])]);
      const [, claimed] = await Promise.all([
        saveKeys(sql, [keyed]),
        claim(sql, [{ ...intent, payee: null, quietInMs: 0 }]),
      ]);
      if (sharers.length > 0 || claimed.length === 0) throw new Error('A new effect could not be claimed.');
    }),
  );
  await database.sql`update effects set state = 'not_applied' where key = ${key}`;
  return ms;
}

function timeLimitCheck(database: Database, days: number): Promise<number> {
  const max = { value: '10000000000000.00', currency: 'EUR' };
  const limit = {
    max,
    windowMs: days * DAY_MS,
    per: `${days}d`,
    tools: null,
    otherTools: [] as string[],
    by: null,
    tenants: null,
    whenExceeded: 'refuse',
  } as const;
  return timed(() =>
    database.transaction((sql) =>
      Promise.all([
        lockLimits(sql, [{ tenant: TENANT, currency: 'EUR' }]),
        usageOf(sql, limit, TENANT, { payee: null }),
      ]),
    ),
  );
}

async function measure(arena: Arena, rows: number): Promise<Record<string, number>> {
  const url = await createDatabase(arena.stack.databaseUrl, `ledger_${rows}`);
  await migrate(url);
  const database = openDatabase({ url, deadlineMs: 3_600_000 });
  await using _ = { [Symbol.asyncDispose]: database.close };
  await fill(database, rows);
  const client = await database.connect();
  // Neither runs in a transaction. The load's writes must not still be on their way to the disk.
  for (const statement of ['vacuum analyze', 'checkpoint']) await client.query(statement);
  client.release();

  const p50 = async (sample: () => Promise<number>): Promise<number> => {
    const times = [];
    for (let count = arena.size(200, 3); count > 0; count--) times.push(await sample());
    return median(times);
  };
  const counted = await database.sql<{ all: number; lastDay: number }>`
    select count(*)::int as all, count(*) filter (where sent_at > now() - interval '1 day')::int as last_day from effects`;
  return {
    rows: only(counted).all,
    rowsInLastDay: only(counted).lastDay,
    claimMs: await p50(() => timeClaim(database)),
    dailyLimitMs: await p50(() => timeLimitCheck(database, 1)),
    monthlyLimitMs: await p50(() => timeLimitCheck(database, 30)),
  };
}

export async function ledger(arena: Arena): Promise<Report> {
  const figures = [await measure(arena, 0), await measure(arena, arena.size(1_000_000, 2000))];
  const head = ['Effects', 'In the last day', 'Claim, p50 ms', 'Limit per 24h, p50 ms', 'Limit per 30d, p50 ms'];
  return { figures, markdown: table('A large ledger', head, figures.map(Object.values)) };
}
