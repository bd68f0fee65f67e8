import { expect, test } from 'vitest';
import { headroomOf, shortfallsOf } from '../../engine/holds/headroom.js';
import { examineHolds } from '../../service/doctor/holds.js';
import { cliHere } from '../support/cli.js';
import { lost, openWorkbench, payTool } from './workbench.js';

const { url, sql, deploy, freeze } = await openWorkbench();
const eur = { currency: 'EUR', per: '24h' };
const config = {
  limits: [
    { ...eur, max: '1000.00', whenExceeded: 'wait', tools: ['pay*'] },
    { ...eur, max: '500.00', by: 'payee', whenExceeded: { role: 'cfo' }, tools: ['pay*'] },
  ],
};
const worker = await deploy({ tools: [payTool([], { effect: 'write' })], ...config });
const failing = await deploy({ tools: [payTool([], { effect: 'write', run: lost })], ...config });
await worker.start({ id: 'A', eur: '400', to: 'Alder' });
await failing.start({ id: 'B', eur: '300', to: 'Birch' });
await worker.start({ id: 'C', eur: '450', to: 'Cedar' });

test('limits shows what is spent, reserved, left and held', async () => {
  const { json } = await cliHere(['limits', '--tenant', 'acme', '--json'], { env: { DATABASE_URL: url } });
  expect(json.map(({ payee, spent, reserved, left, held }) => [payee, spent, reserved, left, held])).toEqual([
    [null, '400.00', '300.00', '300.00', '450.00'],
    ['Alder', '400.00', '0.00', '100.00', '0.00'],
    ['Birch', '0.00', '300.00', '200.00', '0.00'],
    [null, '0.00', '0.00', '500.00', '0.00'],
  ]);
});

const inDays = (days) => new Date(Date.now() + days * 86_400_000).toISOString();
const call = (value, payee, more) => ({
  tenant: 'new',
  tool: 'pay',
  amount: { value, currency: 'EUR' },
  payee,
  ...more,
});

test.each([
  [[call('500', 'X'), call('500', 'Y')], []],
  [[call('300', 'X'), call('300', 'x ')], [/^600.00 EUR to X .* needs 1 cfo too/]],
  [[call('101', 'ALDER', { tenant: 'acme' })], [/acme has 0.00 EUR left.*waits/, /acme has 100.00 EUR left/]],
  [[call('500', 'Alder', { tenant: 'acme', dueAt: inDays(2) })], []],
  [[call('300', 'X', { dueAt: inDays(2) }), call('300', 'X', { dueAt: inDays(4) })], []],
  [[call('300', 'X', { dueAt: inDays(2) }), call('300', 'X', { dueAt: inDays(2.5) })], [/due by/]],
  [[call('1001', 'X')], [/more than the limit.*refused/]],
])('a run is told what will not fit (%#)', async (calls, said) => {
  const { limits } = worker.services;
  const shortfalls = shortfallsOf(limits, await headroomOf(sql, limits, ['acme', 'new']), calls);
  expect(shortfalls).toEqual(said.map((line) => expect.stringMatching(line)));
});

test('doctor names each freeze and hold, and what ends it', async () => {
  const { id } = await freeze({ tenant: 'globex' });
  await worker.start({ id: 'D', to: 'Alder' }, { tenant: 'globex' });
  const findings = await examineHolds({ sql, settings: { taskQueue: 'engine' } });
  expect(findings.map(({ status, check, detail }) => `${status} ${check} ${detail}`)).toEqual(
    [
      `warning freezes test froze every tool of globex .*unfreeze ${id}`,
      `warning held: frozen 1 of globex for pay.*unfreeze ${id}`,
      'warning held: limit 1 of acme.*when there is room',
    ].map((line) => expect.stringMatching(line)),
  );
});
