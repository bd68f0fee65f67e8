import { testApprover } from 'countersign/testing';
import { expect, test } from 'vitest';
import { puppet, told } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';
import { listed, oddServer, text } from './helpers.js';

const { stack, client, start, requestOf } = await sharedStack();
const approver = testApprover();
const decide = (request, verdict) => client.decide({ request, verdict, key: approver.key });

test('a write waits for approval and runs once, and a connection that drops during it goes to a person', async () => {
  const inputSchema = { type: 'object', properties: { invoice: { type: 'string' } } };
  const server = await oddServer([listed('pay', { inputSchema })], {
    'tools/call': (call, response) => (call.arguments.invoice === 'lost' ? void response.destroy() : text('paid')),
  });
  const mcp = [{ name: 'bank', url: server.url }];
  const worker = await stack.startWorker({ mcp, agents: [puppet()], approvers: [approver.entry] });
  const pay = (invoice) => ({ tool: 'bank.pay', args: { invoice } });
  const sent = () => server.calls.map((call) => call.arguments.invoice);

  const task = await start('puppet', { input: { steps: [pay('good'), pay('good')] } });
  const approval = await requestOf(task);
  expect(approval).toMatchObject({ kind: 'approval', ...pay('good') });
  expect(sent()).toEqual([]);
  await decide(approval, 'approve');
  expect(told(await client.result(task)).results).toMatchObject([{ data: 'paid' }, { data: 'paid', replayed: true }]);
  expect(sent()).toEqual(['good']);

  const lost = await start('puppet', { input: { steps: [pay('lost')] } });
  await decide(await requestOf(lost), 'approve');
  const question = await eventually(() => client.show(`${lost.taskId}#2`));
  expect(question).toMatchObject({ kind: 'unknown_outcome', ...pay('lost') });
  await decide(question, 'applied');
  expect((await client.result(lost)).effects).toMatchObject([{ status: 'applied' }]);
  expect(sent()).toEqual(['good', 'lost']);
  await worker.shutdown();
});
