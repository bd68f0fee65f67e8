import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel, testApprover } from 'countersign/testing';
import { expect, test } from 'vitest';
import { cliHere } from '../support/cli.js';
import { sharedStack } from '../support/stack.js';

const { stack, client, forget, rows, start, requestOf } = await sharedStack();
const approver = testApprover();
const paid = [];

await stack.startWorker({
  approvers: [approver.entry],
  tools: [
    defineTool({
      name: 'read_ledger',
      description: 'Read the ledger.',
      effect: 'read',
      input: z.object({}),
      run: () => 'row '.repeat(5000),
    }),
    defineTool({
      name: 'pay',
      description: 'Pay an invoice.',
      effect: 'destructive',
      input: z.object({ invoice: z.string() }),
      businessKey: ({ invoice }) => invoice,
      run: ({ invoice }) => {
        paid.push(invoice);
        if (invoice === 'lost') throw new Error('The line dropped.');
        return outcome.ok({ receipt: `R-${invoice}` });
      },
    }),
  ],
  agents: [
    defineAgent({
      name: 'clerk',
      instructions: 'Pay.',
      model: scriptedModel(
        ({ step, goal, results }) =>
          [{ tool: 'read_ledger' }, { tool: 'pay', args: { invoice: goal } }][step - 1] ??
          JSON.stringify(results.at(-1)),
      ),
    }),
  ],
});

const submit = (id, goal = id) => start('clerk', { id, goal, input: { note: 'private' } });
const decide = async (request, verdict) => client.decide({ request, verdict, key: approver.key });
const prune = async (age) => (await cliHere(['prune', '--older-than', age, '--json'], { env: stack.env })).json;
const records = () =>
  Promise.all(
    ['effects', 'attempts', 'requests', 'decisions'].map((table) =>
      rows(`select * from ${table} where ${table}::text not like '%lost%' order by 1`),
    ),
  );

test('prune drops the transcripts of ended tasks, and nothing that keeps an effect from happening twice', async () => {
  const [old, parked, lost] = await Promise.all(['old', 'parked', 'lost'].map((id) => submit(id)));
  await Promise.all([old, lost].map(async (task) => decide(await requestOf(task), 'approve')));
  const first = await client.result(old);
  await decide(await requestOf(lost), 'abort');
  await Promise.all([client.result(lost), requestOf(parked)]);
  expect(await prune('1h')).toEqual({ tasks: 0, turns: 0, calls: 0, files: 0 });

  await rows(`update tasks set ended_at = ended_at - interval '2 h'`);
  const before = await records();
  for (const row of before.flat()) if (row.trail && row.task_id === 'acme/old') row.trail = [];
  expect(await prune('1h')).toEqual({ tasks: 1, turns: 3, calls: 1, files: 0 });
  expect(await records()).toEqual(before);
  expect(await rows('select id, goal, input, offer from tasks where pruned_at is not null')).toEqual([
    { id: 'acme/old', goal: '', input: null, offer: null },
  ]);
  const transcribed = [{ task_id: 'acme/lost' }, { task_id: 'acme/parked' }];
  expect(await rows('select distinct task_id from turns order by 1')).toEqual(transcribed);
  expect(await rows('select task_id from long_results join calls using (key) order by 1')).toEqual(transcribed);

  const again = await client.result(await submit('again', 'old'));
  expect(JSON.parse(again.output)).toMatchObject({ replayed: true, data: { receipt: 'R-old' } });
  expect(await submit('old')).toEqual(first);

  // As after Temporal's retention, when only the row remembers the ID.
  await forget('acme/old');
  expect(await client.result(await submit('old'))).toEqual(first);
  expect(paid.toSorted()).toEqual(['lost', 'old']);
});

test('prune goes on past one batch', async () => {
  await rows(`
    insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint, state, ended_at)
    select 'acme/' || n, 'acme', 's', '[]', now(), 'clerk', '"Pay."', 'null', '', 'completed', now() - interval '9 d'
    from generate_series(1, 450) as n`);
  expect((await prune('7d')).tasks).toBe(450);
});
