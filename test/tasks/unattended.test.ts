// What happens between a row and the worker that takes it up.
import { z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { expect, test } from 'vitest';
import { latestMarks } from '../../temporal/witness.js';
import { paymentDesk, puppet } from '../support/desk.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, client, service, temporal, rows, start, requestOf } = await sharedStack();
const [desk, approver] = [paymentDesk(), testApprover()];
const withdraw = () =>
  rows(`update submissions set envelope = null, error = '{"code":"refused","message":"Withdrawn."}'`);
const slow = puppet({ name: 'slow', input: z.any().refine(withdraw) });
const picky = puppet({ name: 'picky', input: z.string().refine(() => false, 'PRIVATE-refusal') });
const worker = await stack.startWorker({
  tools: [desk.tool()],
  agents: [puppet(), slow, picky],
  approvers: [approver.entry],
});

test('a submission that is withdrawn during its admission does not run', async () => {
  await expect(start('slow', { id: 'withdrawn', input: { steps: [] } })).rejects.toThrow('Withdrawn.');
  await expect(temporal.workflow.getHandle('acme/withdrawn').result()).rejects.toThrow();
  expect(await rows('select from tasks')).toEqual([]);
});

test('why a schedule was refused reaches its caller, and not Temporal', async () => {
  const asked = { name: 'daily', agent: 'picky', goal: 'Pay.', input: 'x', cron: '0 0 1 1 *' };
  await expect(service.call('createSchedule', asked, { token: await stack.token() })).rejects.toThrow(
    'PRIVATE-refusal',
  );
  const listed = async () =>
    (await temporal.workflow.list({ query: "WorkflowType = 'grantSchedule'" })[Symbol.asyncIterator]().next()).value;
  const answer = await temporal.workflow.getHandle((await eventually(listed)).workflowId).result();
  expect(answer).toEqual({ status: 'refused', error: { code: 'refused', message: 'The schedule was refused.' } });
});

test('with no worker, a rejection and a freeze are witnessed by whoever makes them', async () => {
  const request = await requestOf(await start('puppet', { input: { steps: [desk.invoice().pay] } }));
  await worker.shutdown();
  await expect(client.decide({ request, verdict: 'reject', key: approver.key })).rejects.toThrow('is stored');
  await service.call('freeze', { reason: 'Fraud.' });
  const stops = await rows('select key from stops');
  expect(stops).toHaveLength(2);
  expect(await latestMarks(temporal, 'countersign')).toEqual(
    expect.arrayContaining(stops.map((stop) => expect.objectContaining(stop))),
  );
});
