import { execFile } from 'node:child_process';
import { createPrivateKey } from 'node:crypto';
import { promisify } from 'node:util';
import { testApprover } from 'countersign/testing';
import { describe, expect, test } from 'vitest';
import { signDecision } from '../../auth/decision.js';
import { check } from './check.js';
import { planRun } from './plan.js';
import { LIAR } from './terms.mjs';

// One run shows both things, since starting the servers costs more than the payments do.
test('under every fault, only the tool that lies pays twice, and the checker says so', async () => {
  const args = ['--import', 'tsx', 'test/chaos/main.ts', '--seed', '1', '--tasks', '24', '--liar', '--json'];
  const { code, stdout, stderr } = await promisify(execFile)(process.execPath, args).catch((error) => error);
  expect(stdout, stderr).not.toBe('');
  const report = JSON.parse(stdout);
  expect(report).toMatchObject({
    finished: true,
    crashes: [],
    struck: { kill: 1, pause: 1, postgres: 1, temporal: 1 },
  });
  expect(new Set(report.findings.map(({ kind, tool }) => `${kind} ${tool}`))).toEqual(new Set([`duplicated ${LIAR}`]));
  expect(report.payments).toBe(24 + report.findings.length);
  expect(code).toBe(1);
}, 300_000);

test('the seed decides the plan', () => {
  const planOf = (seed) => planRun({ seed, tasks: 101 });
  expect(planOf(1)).toEqual(planOf(1));
  expect(planOf(1)).not.toEqual(planOf(2));
  expect(planOf(1).flatMap(({ tasks }) => tasks)).toHaveLength(101);
});

describe('the checker', async () => {
  const approver = testApprover();
  const facts = { invoice: 'A', amount: '9000.00', currency: 'EUR', account: 'DE01' };
  const payment = { ...facts, id: 'payment-1', reference: 'key' };
  const request = { id: 'task#1', preview: facts };
  const signed = async (verdict, { key } = approver) => ({
    request,
    jws: await signDecision(request, { verdict }, createPrivateKey(key)),
  });
  const approval = await signed('approve');
  const effect = { key: 'key', invoice: 'A', cents: '900000', state: 'applied', signatures: [approval] };
  const withEffect = (changes) => ({ effects: [{ ...effect, ...changes }] });
  const diverted = { ...facts, account: 'XX99' };

  test.each([
    ['books that agree', {}, []],
    ['a second payment', { statement: [payment, payment] }, ['duplicated']],
    ['an applied effect that the bank lacks', { statement: [], owed: [] }, ['lost']],
    ['a payment that the ledger denies', withEffect({ state: 'not_applied' }), ['lost']],
    ['an effect left unknown', withEffect({ state: 'unknown' }), ['lost']],
    ['an invoice left unpaid', { owed: ['A', 'B'] }, ['lost']],
    ['a payment with no effect', { effects: [] }, ['unapproved']],
    ['another amount', withEffect({ cents: '100' }), ['unapproved']],
    ['no signature', withEffect({ signatures: [] }), ['unapproved']],
    ['a rejection', withEffect({ signatures: [await signed('reject')] }), ['unapproved']],
    ["a stranger's signature", withEffect({ signatures: [await signed('approve', testApprover())] }), ['unapproved']],
    ['another account than was signed', { statement: [{ ...payment, ...diverted }] }, ['unapproved']],
    [
      'a request changed after signing',
      {
        statement: [{ ...payment, ...diverted }],
        ...withEffect({ signatures: [{ ...approval, request: { ...request, preview: diverted } }] }),
      },
      ['unapproved'],
    ],
  ])('given %s', (_, changes, kinds) => {
    const books = { statement: [payment], owed: ['A'], effects: [effect], ...changes };
    expect(check(books, approver.entry.publicKey).map(({ kind }) => kind)).toEqual(kinds);
  });
});
