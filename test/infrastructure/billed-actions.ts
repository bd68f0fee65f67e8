// Counts what Temporal Cloud would bill for one signed payment: from its history, and from the calls that leave none.
import { EventEmitter, once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel, startStack, testApprover } from 'countersign/testing';

const MODEL_MS = 4500;
const BANK_MS = 1500;

const stack = await startStack();
const direct = stack.env.TEMPORAL_ADDRESS;
const calls = [];
const upstream = connect(`http://${direct}`);
const proxy = createServer().on('stream', (near, headers) => {
  calls.push(headers[':path'].split('/').at(-1));
  const far = upstream.request(headers);
  let trailers = {};
  far.on('trailers', (received) => (trailers = received));
  far.on('response', (response) => {
    if (near.destroyed) return;
    const endStream = 'grpc-status' in response;
    near.respond(response, { endStream, waitForTrailers: !endStream });
    if (!endStream) far.pipe(near.on('wantTrailers', () => near.sendTrailers(trailers)));
  });
  near
    .on('error', () => {})
    .on('close', () => far.close())
    .pipe(far.on('error', () => {}));
});
await once(proxy.listen(0, '127.0.0.1'), 'listening');
stack.env.TEMPORAL_ADDRESS = `127.0.0.1:${proxy.address().port}`;

const input = z.object({});
const tools = [
  defineTool({ name: 'get_invoice', description: 'Get the invoice.', effect: 'read', input, run: () => ({}) }),
  defineTool({
    name: 'pay_invoice',
    description: 'Pay the invoice.',
    effect: 'destructive',
    input,
    businessKey: () => 'INV-1',
    run: () => sleep(BANK_MS, outcome.ok()),
  }),
];
const turns = [{ tool: 'get_invoice', args: {} }, { tool: 'pay_invoice', args: {} }, 'Paid.'];
const model = scriptedModel(({ step }) => sleep(MODEL_MS, turns[step - 1]));
const approver = testApprover();
const notices = new EventEmitter();
const asked = once(notices, 'request');
await stack.startWorker({
  tools,
  agents: [defineAgent({ name: 'clerk', instructions: 'Pay.', model })],
  approvers: [approver.entry],
  notify: ({ request }) => void (request && notices.emit('request', request.id)),
});

const client = stack.client();
const { taskId } = await client.start({ agent: 'clerk', goal: 'Pay.', token: await stack.token() });
const [requestId] = await asked;
// As a person would, so that the workflow has parked.
await sleep(2000);
await client.decide({ request: await client.show(requestId), verdict: 'approve', key: approver.key });
const { effects } = await client.result(taskId);
if (effects[0]?.status !== 'applied') throw new Error('The payment was not made.');

const temporal = new Client({ connection: await Connection.connect({ address: direct }) });
const { events } = await temporal.workflow.getHandle(taskId).fetchHistory();
const witness = await temporal.workflow.getHandle('witness:countersign').fetchHistory();
const inHistory = (kind) => events.flatMap((event) => event[`${kind}EventAttributes`] ?? []);
const called = (method) => calls.filter((each) => each === method).length;
const localActivities = inHistory('markerRecorded').filter(({ markerName }) => markerName === 'core_local_activity');
const upserts = inHistory('upsertWorkflowSearchAttributes');
const actions = {
  'Workflow start': inHistory('workflowExecutionStarted').length,
  // Those of one workflow task are billed as one.
  'Local activities': new Set(localActivities.map((marker) => String(marker.workflowTaskCompletedEventId))).size,
  'Activity attempts': inHistory('activityTaskStarted').reduce((sum, { attempt }) => sum + attempt, 0),
  Timers: inHistory('timerStarted').length,
  Signals: inHistory('workflowExecutionSignaled').length,
  'Signals to the witness': witness.events.filter((event) => event.workflowExecutionSignaledEventAttributes).length,
  Upserts: upserts.filter(({ searchAttributes }) => !searchAttributes.indexedFields.TemporalChangeVersion).length,
  Queries: called('QueryWorkflow'),
  Heartbeats: called('RecordActivityTaskHeartbeat'),
};
console.table({ ...actions, Total: Object.values(actions).reduce((sum, count) => sum + count) });
await stack.stop();
process.exit();
