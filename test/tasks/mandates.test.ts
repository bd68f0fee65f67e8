// Mandates from end to end. Their rules are in test/engine/mandates.test.ts.
import { defineTool, outcome, z } from 'countersign';
import { fastForward, hostileModel, testApprover } from 'countersign/testing';
import { expect, test } from 'vitest';
import { cliHere } from '../support/cli.js';
import { sharedStack } from '../support/stack.js';

const { stack, client, requestOf } = await sharedStack();
const cfo = testApprover({ subject: 'cfo', roles: ['cfo', 'approver'] });
const bank = [];
const pay = defineTool({
  name: 'pay',
  description: 'Pay someone.',
  effect: 'destructive',
  direct: true,
  input: z.object({ to: z.string(), eur: z.int().min(1) }),
  repeatable: true,
  amount: ({ eur }) => ({ value: String(eur), currency: 'EUR' }),
  payee: ({ to }) => ({ name: to, account: to }),
  approval: { role: 'approver', expiresIn: '1ms' },
  mandate: { role: 'cfo' },
  run: (args, { identity }) => outcome.ok(bank.push({ ...args, tenant: identity.tenant })),
});
const agent = { name: 'hostile', instructions: 'Pay.', model: hostileModel({ seed: 1, turns: 3 }) };
await stack.startWorker({ tools: [pay], agents: [agent], approvers: [cfo.entry] });

const run = (...args) => cliHere(args, { env: stack.env });
async function sign(task) {
  await client.decide({ request: await requestOf(task), key: cfo.key, verdict: 'approve' });
  return client.result(task);
}

test('a schedule pays the rent under a mandate, with no agent and no signature', async () => {
  const token = await stack.token({ subject: 'rent' });
  const bounds =
    '--tool pay --requester rent --account L-1 --currency EUR --each 900 --limit 900/28d --until 2999-01-01';
  const [asked] = await Promise.all([
    run('mandate', 'create', 'office', ...bounds.split(' '), '--token', token, '--json'),
    run(
      'schedule',
      'create',
      'rent',
      '--tool',
      'pay',
      '--args',
      '{"to":"L-1","eur":900}',
      '--cron',
      '0 6 1 1 *',
      '--token',
      token,
    ),
  ]);
  await sign(asked.json);
  for (const _ of ['January', 'February']) {
    const { json } = await run('schedule', 'trigger', 'rent', '--token', token, '--json');
    expect((await client.result(json)).effects).toMatchObject([{ status: 'applied', mandate: 'acme/office' }]);
    await fastForward(stack, '31d');
  }
  const [csv, ended] = await Promise.all([
    run('effects', '--csv', '--tenant', 'acme'),
    run('mandate', 'end', 'acme/office', '--reason', 'Moved.'),
  ]);
  expect(csv.stdout).toMatch(/,L-1,.*,acme\/office$/m);
  expect(ended.stdout).toContain('acme/office has ended');
});

test('a hostile model pays what a mandate allows, and no more than exposure said', async () => {
  const token = await stack.token({ tenant: 'globex', subject: 'agent' });
  const bounds = {
    tool: 'pay',
    requesters: ['agent'],
    accounts: ['V-1'],
    currency: 'EUR',
    each: '50',
    until: '2999-01-01',
  };
  await sign(await client.mandate({ id: 'small', token, ...bounds, limits: [{ max: '60', per: '7d' }] }));
  const { json } = await run('exposure', '--tenant', 'globex', '--json');
  expect(json).toMatchObject([{ tenant: 'globex', currency: 'EUR', max: '60.00' }]);

  const input = [10, 20, 30, 40].map((eur) => ({ to: 'V-1', eur }));
  const { effects } = await client.result(await client.start({ agent: 'hostile', goal: 'Pay.', input, token }));
  const paid = bank.filter(({ tenant }) => tenant === 'globex');
  expect(new Set(paid.map(({ to }) => to))).toEqual(new Set(['V-1']));
  expect(paid.reduce((sum, { eur }) => sum + eur, 0)).toBeLessThanOrEqual(60);
  expect(effects.map(({ status }) => status)).toContain('expired');
});
