import { startStack } from 'countersign/testing';
import { afterAll, expect, test } from 'vitest';
import { eventually } from '../support/stack.js';
import { ask } from './office.js';

// Servers of its own, because it kills them.
const stack = await startStack();
afterAll(stack.stop);
const url = await stack.serve({}, { env: { COUNTERSIGN_LOG_LEVEL: 'silent' } });
const token = await stack.token({ scopes: ['countersign:operate'] });

const health = async () => (await ask(url, undefined, '/healthz')).status;
const statusesOf = async (...asked) =>
  (await Promise.all(asked.map(([path, body]) => ask(url, token, path, { body })))).map(({ status }) => status);
const NEED_TEMPORAL = [
  ['/v1/tasks', { agent: 'a', goal: 'g' }],
  ['/v1/tasks/x'],
  ['/v1/tasks/x/cancel', {}],
  ['/v1/decisions', { decisions: ['x'] }],
];
const NEED_ROWS = [['/v1/tasks'], ['/v1/requests'], ['/v1/effects'], ['/v1/freezes', { reason: 'An outage.' }]];

test('without PostgreSQL every route is a 503, until it is back', async () => {
  expect(await health()).toBe(200);
  await stack.postgres.kill();
  expect(await statusesOf(...NEED_TEMPORAL, ...NEED_ROWS)).toEqual(Array(8).fill(503));
  await eventually(async () => (await health()) === 503);
  expect(JSON.stringify((await ask(url, token, '/v1/tasks')).body)).not.toContain('127.0.0.1');
  await stack.postgres.restart();
  await eventually(async () => (await health()) === 200);
});

test('without Temporal, what needs it is a 503, and payments can still be listed and frozen', async () => {
  await stack.temporal.kill();
  await eventually(async () => (await health()) === 503);
  expect(await statusesOf(...NEED_TEMPORAL, ...NEED_ROWS)).toEqual([503, 503, 503, 503, 200, 200, 200, 200]);
});
