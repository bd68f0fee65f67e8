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
const ROUTES = [
  ['/v1/tasks', { agent: 'a', goal: 'g' }],
  ['/v1/tasks/x'],
  ['/v1/tasks/x/cancel', {}],
  ['/v1/decisions', { decisions: ['x'] }],
  ['/v1/tasks'],
  ['/v1/requests'],
  ['/v1/requests/x%231'],
  ['/v1/effects'],
  [`/v1/effects/${'a'.repeat(12)}/check`, {}],
];
const FREEZE = ['/v1/freezes', { reason: 'An outage.' }];

test('without PostgreSQL every route is a 503, until it is back', async () => {
  expect(await health()).toBe(200);
  await stack.postgres.kill();
  expect(await statusesOf(...ROUTES, FREEZE)).toEqual(Array(10).fill(503));
  await eventually(async () => (await health()) === 503);
  expect(JSON.stringify((await ask(url, token, '/v1/tasks')).body)).not.toContain('127.0.0.1');
  await stack.postgres.restart();
  await eventually(async () => (await health()) === 200);
});

test('without Temporal no task starts, and all else still answers', async () => {
  await stack.temporal.kill();
  await eventually(async () => (await health()) === 503);
  expect(await statusesOf(...ROUTES, FREEZE)).toEqual([503, 404, 404, 200, 200, 200, 404, 200, 404, 200]);
});
