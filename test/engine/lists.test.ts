// One signature for many requests, on PostgreSQL alone.
import { expect, test } from 'vitest';
import { problemsIn } from '../../audit/checks.js';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { sign } from '../../auth/decision.js';
import { judgeLists } from '../../engine/requests/lists.js';
import { decisionOnList, entryOn } from '../../protocol/decision.js';
import { leafOf, proofOf, proves, rootOf, treeOf } from '../../protocol/merkle.js';
import { readTaskRecord } from '../../store/audit.js';
import { caller, serviceOn } from '../service/callers.js';
import { first, openWorkbench, payTool, second } from './workbench.js';

const { database, sql, deploy, pass } = await openWorkbench();
const call = serviceOn(database);
const approver = caller('first', { approves: true });
const bank = [];
const tools = [
  payTool(bank, { warnings: ({ id }) => (id.startsWith('warned') ? ['A new account.'] : []) }),
  payTool(bank, { name: 'large', approval: { role: 'approver', quorum: 2 } }),
];
const worker = await deploy({ tools });

const ask = (...ids) => Promise.all(ids.map((id) => worker.start({ id })));
const entriesOn = (calls, verdict = 'approve') => calls.map(({ request }) => entryOn(request, verdict));
async function listOf(entries, { by = first, ...changes } = {}) {
  return { entries, decision: await sign({ ...decisionOnList('acme', entries), ...changes }, readPrivateKey(by.key)) };
}
const send = (list) => call(approver, 'sendDecisionList', list);

/** Each entry's message, once the list has been judged. */
async function messagesOf({ id }) {
  await judgeLists(worker.services);
  const messages = [];
  for (const { places, message } of (await call(approver, 'getDecisionList', { id })).receipts)
    for (const place of places) messages[place] = message;
  return messages;
}
const decide = async (...list) => messagesOf(await send(await listOf(...list)));
const like = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const paidOf = async (calls, by = worker) => {
  const before = bank.length;
  for (const each of calls) await by.run(each);
  return bank.slice(before);
};

test('a proof holds for its own leaf and place only, in a tree of any size', () => {
  for (let count = 1; count <= 9; count++) {
    const leaves = Array.from({ length: count }, (_, place) => leafOf(place));
    const tree = treeOf(leaves);
    const signed = { root: rootOf(tree), count };
    for (const place of leaves.keys()) {
      const proof = proofOf(tree, place);
      expect(leaves.map((leaf) => proves(proof, leaf, signed))).toEqual(leaves.map((_, at) => at === place));
      expect(proves({ ...proof, place: place + 1 }, leaves[place], signed)).toBe(false);
      expect(proves({ ...proof, path: proof.path + leaves[0] }, leaves[place], signed)).toBe(false);
    }
  }
});

test('what is warned, changed, miscounted, foreign or unknown drops out, and the rest is paid', async () => {
  const calls = await ask('a1', 'warned1', 'a2', 'a3', 'a4');
  const foreign = await worker.start({ id: 'a5' }, { tenant: 'globex' });
  const entries = entriesOn([...calls, foreign]);
  entries[2].digest = entries[0].digest;
  entries[3].amount = { value: '1.00', currency: 'EUR' };
  entries.push({ ...entries[0], request: 'acme/none#1' });
  expect(await decide(entries)).toEqual(
    like(
      /decided: approve/,
      /has a warning/,
      /not what the request holds/,
      /another amount/,
      /decided/,
      /no such/,
      /no such/,
    ),
  );
  expect(await sql`select task_id from nudges order by id`).toEqual(
    [calls[0], calls[4]].map(({ taskId }) => ({ taskId })),
  );
  expect(await paidOf([...calls, foreign])).toEqual(['a1', 'a4']);
  expect(await sql`select id from decisions where jws is not null`).toEqual([]);
});

test.for([
  [{ root: leafOf('another') }, /not the one that was signed/],
  [{ count: 3 }, /not the one that was signed/],
  [{ totals: [{ value: '100.00', currency: 'EUR', requests: 2 }] }, /totals/],
])('a list that is signed with %j counts for nothing', async ([changes, message]) => {
  const calls = await ask(crypto.randomUUID(), crypto.randomUUID());
  expect(await decide(entriesOn(calls), changes)).toEqual(like(message, message));
  expect(await paidOf(calls)).toEqual([]);
});

test('a list that cannot be read is refused before it is stored', async () => {
  const [entry] = entriesOn(await ask('b1'));
  const list = await listOf([entry]);
  await expect(send({ ...list, entries: [entry, entry] })).rejects.toThrow('twice');
  await expect(send({ ...list, decision: 'a.b.c' })).rejects.toThrow('not a signed list');
  const amount = { value: '1.001', currency: 'EUR' };
  await expect(send({ ...list, entries: [{ ...entry, amount }] })).rejects.toThrow('more decimals');
});

test('a rejection in a list that is not judged yet holds the send, and then overturns the approval', async () => {
  const calls = await ask('c1', 'warned2');
  await worker.sign(calls[0].request);
  const sent = await send(await listOf(entriesOn(calls, 'reject'), { by: second }));
  expect(await paidOf(calls)).toEqual([]);
  expect(await messagesOf(sent)).toEqual(like(/decided: reject/, /decided: reject/));
  expect(await worker.run(calls[0])).toMatchObject({ status: 'rejected' });
});

test('a list is judged after the decisions before it and before those after it, whoever comes first', async () => {
  const calls = await ask('d1', 'd2', 'd3');
  await worker.deliver(calls[0].request, 'reject', { by: second });
  const sent = await send(await listOf(entriesOn(calls)));
  expect(await worker.sign(calls[1].request, 'reject', { by: second })).toMatchObject({ counted: true });
  expect(await messagesOf(sent)).toEqual(like(/already decided: reject/, /^Counted/, /^Counted/));
  expect(await paidOf(calls)).toEqual(['d3']);
});

test('a list fills one seat however often it is sent, and none once its signer has left', async () => {
  const calls = await Promise.all(['e1', 'e2'].map((id) => worker.start({ id }, { tool: 'large' })));
  const list = await listOf(entriesOn(calls));
  expect(await messagesOf(await send(list))).toEqual(like(/stays open/, /stays open/));
  expect(await messagesOf(await send(list))).toEqual(like(/already used/, /already used/));
  await decide(entriesOn(calls), { by: second });
  expect(await paidOf([calls[0]])).toEqual(['e1']);
  expect(await paidOf([calls[1]], await deploy({ tools, approvers: [second.entry] }))).toEqual([]);
});

test("one task's audit record verifies alone, long after, and names no other task", async () => {
  const calls = await ask('f1', 'f2', 'f3');
  await decide(entriesOn(calls));
  await paidOf(calls);
  await pass('2 h');
  await judgeLists(worker.services);
  const text = JSON.stringify(await readTaskRecord(database, calls[1].taskId));
  const problemsAfter = (change) => {
    const record = JSON.parse(text);
    change(record.requests[0]);
    return problemsIn(record).then((problems) => problems.join());
  };
  expect(text).not.toContain(calls[0].taskId);
  expect(await problemsAfter(() => {})).toBe('');
  for (const change of [
    ({ body }) => Object.assign(body, { payee: 'Mallory' }),
    ({ decisions }) => Object.assign(decisions[0].proof, { place: 0 }),
    ({ decisions }) => Object.assign(decisions[0], { verdict: 'reject' }),
    ({ decisions }) => Object.assign(decisions[0], { proof: null }),
  ])
    expect(await problemsAfter(change)).toContain('The signature of first does not hold');
});
