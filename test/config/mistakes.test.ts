import { createWorker, outcome, z } from 'countersign';
import { scriptedModel, testApprover } from 'countersign/testing';
import { expect, test } from 'vitest';
import { setUp } from '../../config/setup.js';

const pay = {
  name: 'pay',
  description: 'Pay.',
  effect: 'destructive',
  input: z.object({}),
  businessKey: () => 'k',
  run: () => outcome.ok(),
};
const agent = { name: 'clerk', instructions: '', model: scriptedModel(['Done.']) };
const { entry } = testApprover({ subject: 'one' });
const identity = { issuer: 'i', audience: 'a', secret: 's'.repeat(32) };
const config = (changes) => ({ tools: [pay], agents: [agent], approvers: [entry], ...changes });
const tool = (changes) => ({ tools: [{ ...pay, ...changes }] });

test.each([
  [tool({ aproval: { role: 'cfo' } }), 'Tool "pay", aproval: there is no such option.'],
  [tool({ timeout: '30' }), 'Tool "pay", timeout: expected a duration'],
  [tool({ recovery: { resendWithin: 'a while' } }), 'Tool "pay", recovery.resendWithin'],
  [tool({ businessKey: undefined }), 'Tool "pay", businessKey'],
  [tool({ repeatable: true }), 'Tool "pay", businessKey'],
  [tool({ effect: 'read' }), 'Tool "pay", businessKey: only a write or destructive tool'],
  [tool({ name: 'delete_account', effect: 'write' }), 'Tool "delete_account", effect'],
  [tool({ name: 'bank.wire_out', effect: 'write' }), 'Tool "bank.wire_out", effect'],
  [tool({ name: 'find_tools' }), 'Tool "find_tools", name: a built-in tool'],
  [tool({ approval: 'none' }), 'Tool "pay", approval: a destructive tool always waits'],
  [tool({ approval: { role: 'cfo', quorum: 0 } }), 'Tool "pay", approval[0].quorum'],
  [tool({ input: z.object({ user_id: z.string() }) }), /Tool "pay", input: .*user_id/],
  [tool({ input: z.object({ due: z.date() }) }), /Tool "pay", input: .*due/],
  [{ tools: [pay, pay] }, 'Tool "pay", name: two tools'],
  [{ agents: [{ ...agent, tools: ['get_*'] }] }, 'Agent "clerk", tools: "get_*" matches no tool.'],
  [{ agents: [{ ...agent, model: 'gpt' }] }, 'Agent "clerk", model'],
  [{ agents: [{ ...agent, maxTools: 6 }] }, 'Agent "clerk", maxTools'],
  [{ approvers: [entry, testApprover({ subject: 'one' }).entry] }, 'Approver "one", subject: it is listed twice.'],
  [{ approvers: [entry, { ...entry, subject: 'two' }] }, 'Approver "two", publicKey: it is listed twice.'],
  [{ approvers: [{ ...entry, publicKey: testApprover().key }] }, 'Approver "one", publicKey'],
  [{ limits: [{ currency: 'JPY', max: '10.50', per: '1h' }] }, /Limit number 1.*more decimals than JPY/],
  [{ limits: [{ currency: 'EUR', max: 100, per: '1h' }] }, 'Limit number 1, max: expected a decimal string'],
  [{ identity: { ...identity, secret: 'hunter2' } }, /^identity, secret.*32 characters or more\.$/],
  [{ identity: { ...identity, audience: undefined } }, 'identity, audience'],
  [{ identity: { issuer: 'i', audience: 'a', jwksUrl: 'http://id.test/keys' } }, 'identity, jwksUrl: expected https'],
  [{ queues: { bank: { perSecond: 1 } } }, 'queues.bank: no tool names this queue'],
])('mistake %# is reported with its owner and field', async (changes, message) => {
  await expect(setUp(config(changes))).rejects.toThrow(message);
});

test('a public key pasted on one line or indented is the same key', async () => {
  const keyOf = async (publicKey) => [
    ...(await setUp(config({ approvers: [{ ...entry, publicKey }] }))).approvers.keys(),
  ];
  for (const lineBreak of [' ', '\\n', '\r\n    ']) {
    expect(await keyOf(entry.publicKey.replaceAll('\n', lineBreak))).toEqual(await keyOf(entry.publicKey));
  }
});

test('a policy that the approvers can never meet is reported at start-up', async () => {
  expect((await setUp(config())).warnings).toEqual([]);
  const { warnings } = await setUp(config(tool({ approval: { role: 'approver', quorum: 2 } })));
  expect(warnings).toEqual([expect.stringMatching(/Tool "pay", approval.*2 approver.*never meet/)]);
});

test('a tool that could move money unchecked, or that no limit names, is refused', async () => {
  const amount = () => ({ value: '1.00', currency: 'EUR' });
  const write = (more) => config(tool({ amount, effect: 'write', ...more }));
  const limit = { currency: 'EUR', max: '9', per: '1h' };
  await expect(setUp(write())).rejects.toThrow(/Tool "pay", approval.*nobody signing/);
  for (const allowed of [
    write({ approval: 'none' }),
    write({ approval: { role: 'approver' } }),
    { ...write(), limits: [limit] },
  ])
    expect((await setUp(allowed)).catalog.size).toBe(1);
  const [pay] = write({ approval: 'none' }).tools;
  const narrow = { ...config(), tools: [pay, { ...pay, name: 'refund' }], limits: [{ ...limit, tools: ['refund'] }] };
  await expect(setUp(narrow)).rejects.toThrow(/Tool "pay", amount: no limit names this tool/);
});

test('a tenant with no operator is reported at start-up', async () => {
  const { warnings } = await setUp({
    ...config(),
    approvers: [
      testApprover({ subject: 'a', tenants: ['acme'] }).entry,
      testApprover({ subject: 'b', tenants: ['beta'], roles: ['approver'] }).entry,
    ],
  });
  expect(warnings).toEqual([expect.stringMatching(/of beta needs 1 operator/)]);
});

test('a worker does not start without identity', async () => {
  await expect(createWorker({ config: config(), env: {} })).rejects.toThrow(/no `identity`/);
});
