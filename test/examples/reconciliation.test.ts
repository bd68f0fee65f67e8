import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { defineAgent } from 'countersign';
import { scriptedModel, testApprover } from 'countersign/testing';
import { afterAll, expect, test, vi } from 'vitest';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, service, rows, requestOf } = await sharedStack();

/** Sold as 50.00, 20.00 and 300.00. The second settled short, and the third not at all. */
const lines = [
  { reference: 'S-1', cents: 5000 },
  { reference: 'S-2', cents: 1965 },
];
const days = [];
let closed = false;
const processor = createServer((request, response) => {
  days.push(request.url.split('/').at(-1));
  response.writeHead(closed ? 200 : 202).end(JSON.stringify(closed ? { lines } : {}));
});
await once(processor.listen(0, '127.0.0.1'), 'listening');

await rows('create schema books');
const booksUrl = new URL(stack.databaseUrl);
booksUrl.searchParams.set('options', '-c search_path=books');
vi.stubEnv('BOOKS_DATABASE_URL', booksUrl.href);
vi.stubEnv('PROCESSOR_URL', `http://127.0.0.1:${processor.address().port}`);
const { books, bookDifference, listDifferences } = await import('../../examples/reconciliation/tools.js');
await books.query(readFileSync(new URL('../../examples/reconciliation/schema.sql', import.meta.url), 'utf8'));
afterAll(async () => {
  processor.close().closeAllConnections();
  await books.end();
});

let modelTurns = 0;
const model = scriptedModel(({ results }) => {
  modelTurns++;
  if (results.length === 0) return { tool: 'list_differences' };
  if (results.length > 1) return 'Booked.';
  return results[0].data.map(({ reference }) => ({ tool: 'book_difference', args: { reference, note: 'Short.' } }));
});

let inserts = 0;
const losesFirstAnswer = async (args, ctx) => {
  const result = await bookDifference.run(args, ctx);
  if (++inserts === 1) throw new Error('Connection terminated unexpectedly');
  return result;
};

const approver = testApprover();
await stack.startWorker({
  tools: [listDifferences, { ...bookDifference, run: losesFirstAnswer }],
  agents: [defineAgent({ name: 'reconciler', instructions: 'Reconcile.', model })],
  approvers: [approver.entry],
});

async function fireSchedule() {
  const token = await stack.token({ scopes: ['books:read', 'books:write'] });
  const calendar = { cron: '0 6 1 7 *', timeZone: 'UTC' };
  await service.call(
    'createSchedule',
    { name: 'yearly', agent: 'reconciler', goal: 'Reconcile.', ...calendar },
    { token },
  );
  return service.call('triggerSchedule', { name: 'yearly' }, { token });
}

test('a scheduled run waits for the settlement, and books each difference once through a lost answer', async () => {
  const { taskId } = await fireSchedule();
  await eventually(() => days.length > 2);
  expect(modelTurns).toBe(1);

  const [day] = days;
  await books.query(`insert into sales values ('S-1', $1, 5000), ('S-2', $1, 2000), ('S-3', $1, 30000)`, [day]);
  closed = true;
  const request = await requestOf(taskId);
  expect(request.preview).toEqual({ day, reference: 'S-3', cents: -30_000 });
  await client.decide({ request, verdict: 'approve', key: approver.key });

  expect((await client.result(taskId)).effects.map(({ status }) => status)).toEqual(['applied', 'applied']);
  expect(inserts).toBe(3);
  expect((await books.query('select reference, cents from adjustments order by reference')).rows).toEqual([
    { reference: 'S-2', cents: -35 },
    { reference: 'S-3', cents: -30_000 },
  ]);
});

test('the day is the one before the firing, however late the run is', async () => {
  await listDifferences.run({}, { scheduledAt: new Date('2026-03-01T05:00:00Z') });
  expect(days.at(-1)).toBe('2026-02-28');
});
