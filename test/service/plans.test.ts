// What each list reads of a large ledger, by PostgreSQL's own count.
import { expect, test } from 'vitest';
import { openWorkbench } from '../engine/workbench.js';
import { caller, serviceOn } from './callers.js';

const { database, sql } = await openWorkbench();
const [TASKS, OPEN] = [10_000, 300];

/**
 * A year of tasks with a payment each, of which the newest wait for a signature. All are clerk's, but for the three
 * oldest and the three newest, which are intern's and are rare in every other way too.
 */
async function fillLedger() {
  await sql`
    with made as materialized (
      select n, 'acme/' || n as id, encode(sha256(n::text::bytea), 'hex') as key, n > ${TASKS - OPEN} as open,
        n <= 3 or n > ${TASKS}::int - 3 as rare, now() - interval '365 days' * (1 - n::float / ${TASKS}::int) as at
      from generate_series(1, ${TASKS}::int) as n
    ), task as (
      select *, case when rare then 'intern' else 'clerk' end as subject, case when rare then 'rare' else 'pay' end as name from made
    ), tasks as (
      insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, batch, state, created_at)
      select id, 'acme', subject, '[]', at, name, '""', 'null', '', name,
        case when open then 'running' when n = 1 then 'failed' else 'completed' end, at from task
    ), calls as (
      insert into calls (key, task_id, step, position, tool, label, mutating, dispatched, looping, args_hash, status, business_key, amount)
      select key, id, 1, 1, name, '', true, true, false, key, case when not open then 'ok' end, 'pay:' || n,
        '{"value":"1.00","currency":"EUR"}' from task
    ), keys as (
      insert into effect_keys select key, 'acme', 'pay:' || n, 'pay:' || n from task
    ), requests as (
      insert into requests (id, task_id, number, topic, kind, step, body, trail, opened_at, outcome)
      select id || '#1', id, 1, key, case when rare then 'question' else 'approval' end, 1,
        json_build_object('id', id || '#1', 'kind', 'approval', 'policy', '{}'::json), '[]', at, case when not open then 'approve' end
      from task
    ), effects as (
      insert into effects (key, task_id, tenant, requester, tool, business_key, args, args_hash, preview, currency,
        amount_minor, terms, state, first_sent_at, sent_at, quiet_at, approval_id)
      select key, id, 'acme', subject, name, 'pay:' || n, '{}', key, 'null', 'EUR', 100, '{}',
        case when n = 1 then 'released' else 'applied' end, at, at, at, id || '#1' from task where not open
    )
    insert into attempts (key, fence, source, event, gated)
    select key, 1, 'send', event, true from task, unnest(array['sent', 'applied']) as event where not open`;
  await sql`insert into workers values (gen_random_uuid(), '{engine}', now() + interval '1 day')`;
  await sql`analyze`;
}

await fillLedger();

const daysAgo = (days) => new Date(Date.now() - days * 86_400_000).toISOString();
const aDay = { since: daysAgo(200), until: daysAgo(199) };
const each = (name, ...filters) => filters.map((filter) => [name, filter]);

/** Each list, with each of its filters. */
const LISTS = [
  ...each('listTasks', {}, { effects: 'true' }, { ended: 'true' }, { ended: 'false' }, { skipAsking: 'true' }),
  ...each('listTasks', ...['running', 'waiting', 'completed', 'failed', 'cancelled'].map((status) => ({ status }))),
  ...each('listTasks', ...['pay', 'rare', 'none'].flatMap((name) => [{ agent: name }, { batch: name }])),
  ...['listTasks', 'listRequests'].map((name) => [name, { parent: 'acme/2' }]),
  ...each('listRequests', {}, { role: 'cfo' }, { kind: 'approval' }, { kind: 'question' }, { kind: 'loop' }),
  ...each('listRequests', { batch: 'pay' }, { batch: 'rare' }, { batch: 'none' }),
  ...each('listEffects', {}, { task: 'acme/2' }, { businessKey: 'pay:2' }, { tool: 'pay' }, { tool: 'rare' }),
  ...each('listEffects', { state: 'applied' }, { state: 'released' }, { state: 'unknown' }),
  ...each('listEffects', aDay, { since: daysAgo(1) }, { since: aDay.since }, { until: aDay.until }),
  ...each('listEffects', { report: 'true' }, { report: 'true', ...aDay }, { report: 'true', since: aDay.since }),
  ...each('getUpcoming', {}, { batch: 'rare' }),
  ...each('listPaymentKeys', aDay, { ...aDay, tool: ['rare'] }, { since: daysAgo(1) }),
];

test.for([
  ['owns none', caller('nobody')],
  ['owns a few', caller('intern')],
  ['owns most', caller('clerk')],
  ['reads all', caller('reader', { reads: true })],
  ['has the database', caller('root', { reads: true, tenant: undefined })],
])('no list reads the whole ledger for a caller who %s', async ([, who]) => {
  const excessive = [];
  // On one connection, which could keep the plan of one filter for the next.
  await database.transaction(async (sql) => {
    const call = serviceOn({ sql });
    const counted = () => sql`
      select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows from pg_class where relnamespace = 'public'::regnamespace`;
    for (const [name, filter] of LISTS.filter(([name]) => who.reads || name !== 'listPaymentKeys')) {
      const [before] = await counted();
      await call(who, name, filter);
      const read = (await counted())[0].rows - before.rows;
      // What waits may be read, since that does not grow with the years.
      if (read > (name === 'listEffects' ? 500 : 15 * OPEN))
        excessive.push(`${name} ${JSON.stringify(filter)}: ${read}`);
    }
    expect((await counted())[0].rows).toBeGreaterThan(0);
  });
  expect(excessive).toEqual([]);
});

test("a task's open request is found by its task, though the statistics say that none is open", async () => {
  await sql`update requests set outcome = 'approve'`;
  await sql`vacuum analyze requests`;
  await sql`update requests set outcome = null where opened_at > now() - interval '90 days'`;
  const plan = await sql`
    explain select from requests where task_id = 'acme/9999' and outcome is null and kind <> 'release'`;
  expect(JSON.stringify(plan)).toContain("Index Cond: (task_id = 'acme/9999'");
});
