// A parent and its children as workflows. The rules are in `engine/children.test.ts`.
import { randomUUID } from 'node:crypto';
import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { expect, test } from 'vitest';
import { pdf } from '../files/samples.js';
import { cli } from '../support/cli.js';
import { paymentDesk, puppet, told } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, temporal, start } = await sharedStack();
const [approver, desk, events] = [testApprover(), paymentDesk(), []];
const split = defineTool({
  name: 'split',
  description: 'Split the work.',
  effect: 'read',
  direct: true,
  input: z.object({ byAgent: z.string(), direct: z.string() }),
  run: ({ byAgent, direct }) =>
    outcome.delegate([
      {
        id: 'agent',
        agent: 'puppet',
        goal: 'Pay.',
        input: { steps: [{ tool: 'pay', args: { invoice: byAgent } }] },
        files: [pdf()],
      },
      { id: 'direct', tool: 'pay', args: { invoice: direct } },
    ]),
});
await stack.startWorker({
  tools: [split, desk.tool({ direct: true })],
  agents: [puppet()],
  approvers: [approver.entry],
  notify: (event) => events.push(event),
});

const newCall = () => ({ tool: 'split', args: { byAgent: desk.invoice().id, direct: desk.invoice().id } });
const requestsOf = (parent) =>
  eventually(async () => {
    const requests = await client.pending({ parent });
    return requests.length === 2 && requests;
  });

test.concurrent('one signature pays what the children ask, and the parent reads how they ended', async () => {
  const call = newCall();
  const { taskId } = await start('puppet', { input: { steps: [call] } });
  const ready = await eventually(() => events.find(({ type, batch }) => type === 'batch.ready' && batch === taskId));
  expect(ready.counts).toMatchObject({ asking: 2, waiting: 1 });
  const requests = await requestsOf(taskId);
  expect(requests.flatMap(({ files = [] }) => files)).toMatchObject([{ name: 'invoice.pdf' }]);
  await client.decideAll({ requests, key: approver.key, verdict: 'approve' });

  const result = await client.result(taskId);
  expect(told(result).results[0].data.counts).toMatchObject({ tasks: 2, completed: 2, notDone: 0 });
  expect(Object.values(call.args).map((invoice) => desk.paid(invoice).length)).toEqual([1, 1]);
  expect((await cli(['status', taskId], { env: stack.env })).stdout).toMatch(/2 completed\n.*list --parent/);

  // The parent's link in the Temporal UI finds both workflows, and each links back.
  const { currentDetails } = await temporal.workflow.getHandle(taskId).query('__temporal_workflow_metadata');
  const query = decodeURIComponent(/\?query=([^)]*)\)/.exec(currentDetails)[1]);
  const found = [];
  for await (const { workflowId } of temporal.workflow.list({ query }))
    found.push(await (await temporal.workflow.getHandle(workflowId).describe()).staticDetails());
  expect(found).toEqual(Array(2).fill(expect.stringContaining(`/workflows/${encodeURIComponent(taskId)})`)));
});

test.concurrent('a cancelled parent leaves no request open, even as a line of a run', async () => {
  const id = randomUUID();
  await client.run({ id, calls: [{ id, ...newCall() }], token: await stack.token() });
  await requestsOf(`acme/${id}`);
  await client.cancel(`acme/${id}`);
  expect(await client.result(`acme/${id}`)).toMatchObject({ status: 'cancelled', children: { cancelled: 2 } });
  expect(await client.pending({ batch: id })).toEqual([]);
});
