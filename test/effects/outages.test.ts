import { startStack } from 'countersign/testing';
import { afterAll, expect, test } from 'vitest';
import { openDatabase } from '../../store/database.js';
import { newIncarnation } from '../../store/losses.js';
import { hold, startBank } from '../support/bank.js';
import { eventually } from '../support/stack.js';
import configure from './config.mjs';

// Servers of its own, because it kills them.
const stack = await startStack();
const bank = await startBank();
afterAll(() => stack.stop().then(bank.stop));

const client = stack.client();
const warnings = [];
const log = { debug() {}, info() {}, warn: (_, message) => warnings.push(message), error() {} };
await stack.startWorker(configure({ bankUrl: bank.url }), { log });

test.each([
  ['postgres', () => eventually(() => warnings.includes('Cannot record an outcome yet.'))],
  ['temporal', () => {}],
])('a crash of %s while the bank answers delays the task and loses nothing', async (server, noticed) => {
  const answer = hold('answer');
  const invoices = [bank.invoice().on('pay', answer), bank.invoice()];
  // With no recovery, an outcome that was lost would leave the task waiting for a person.
  const input = invoices.map(({ id }) => ({ tool: 'pay_none', args: { invoice: id } }));
  const task = await client.start({ agent: 'pay_none', goal: 'Pay.', input, token: await stack.token() });
  await answer.reached;
  await stack[server].kill();
  answer.open();
  await noticed();
  await stack[server].restart();

  const result = await eventually(() => client.result(task));
  expect(JSON.parse(result.output)).toMatchObject(
    invoices.map(({ payments }) => ({ status: 'ok', data: payments[0] })),
  );
  expect(invoices.map(({ requests }) => requests.pay.length)).toEqual([1, 1]);
});

test('a server that has started again is compared with the witness anew', async ({ onTestFinished }) => {
  const { sql, close } = openDatabase(stack.databaseUrl);
  onTestFinished(close);
  const compared = async () =>
    !(await newIncarnation(sql)) && (await sql`select * from deployment`)[0].comparedIncarnation;
  const before = await eventually(compared);
  await stack.postgres.kill();
  await stack.postgres.restart();
  expect(await eventually(compared)).not.toBe(before);
});
