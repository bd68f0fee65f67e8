import { randomUUID } from 'node:crypto';
import { createClient } from 'countersign';
import { testApprover } from 'countersign/testing';
import { afterAll, vi } from 'vitest';
import { startBank } from '../support/bank.js';
import { eventually, sharedStack } from '../support/stack.js';
import { startWorkerProcess } from '../support/worker-process.js';
import configure from './config.mjs';
import { resetWorkflow } from './reset.js';

// These tests mostly wait, so they all wait at once.
vi.setConfig({ maxConcurrency: 40 });

export const call = (tool, invoice, more) => ({ tool, args: { invoice: invoice.id, ...more } });

/** What the model was told, as the task's answer repeats it. */
export const told = ({ output }) => JSON.parse(output);
export const statuses = ({ effects }) => effects.map(({ status }) => status);

/** A stack, a bank and two people, with the verbs that these tests share. Await it at the top of a file. */
export async function openOffice(shared = sharedStack()) {
  const { stack, client, temporal, rows, forget } = await shared;
  const bank = await startBank();
  const approver = testApprover({ subject: 'approver', roles: ['approver'] });
  const operator = testApprover({ subject: 'operator', roles: ['operator'] });
  const options = { bankUrl: bank.url, approvers: [approver.entry, operator.entry] };
  const closers = [bank.stop];
  afterAll(() => Promise.all(closers.map((close) => close())));

  /** A task queue with workers of its own, so that killing them disturbs no other test. */
  function desk(name) {
    const env = { COUNTERSIGN_TASK_QUEUE: name };
    const own = createClient({ env: { ...stack.env, ...env } });
    closers.push(own.close);
    const start = async (turns, { tenant, ...submission } = {}) =>
      own.start({
        agent: turns[0].tool ?? 'clerk',
        goal: 'Pay.',
        input: turns,
        token: await stack.token(tenant && { tenant }),
        ...submission,
      });
    return {
      start,
      pay: (tool, invoice, submission) => start([call(tool, invoice)], submission),
      async startProcess(more) {
        const config = new URL('config.mjs', import.meta.url);
        const worker = await startWorkerProcess(stack, { config, options: { ...options, ...more }, env });
        closers.push(worker.kill);
        return worker;
      },
    };
  }

  const effectOf = async ({ taskId }) => (await rows('select * from effects where task_id = $1', taskId))[0];

  return {
    stack,
    client,
    temporal,
    rows,
    forget,
    bank,
    approver,
    operator,
    options,
    desk,
    effectOf,
    ...desk('countersign'),
    /** A worker in this process. The faults that it would log are the tests' own. */
    startWorker: ({ notify, queues, ...more } = {}, name = 'countersign') =>
      stack.startWorker(
        { ...configure({ ...options, ...more }), notify },
        {
          queues,
          env: { COUNTERSIGN_TASK_QUEUE: name, COUNTERSIGN_LOG_LEVEL: process.env.COUNTERSIGN_LOG_LEVEL ?? 'silent' },
        },
      ),
    newTenant: () => `tenant-${randomUUID()}`,
    /** The task's open request of a kind, as its signer would read it. */
    requestOf: ({ taskId }, kind = 'unknown_outcome') =>
      eventually(async () => {
        const open = 'select id from requests where task_id = $1 and kind = $2 and outcome is null';
        const [request] = await rows(open, taskId, kind);
        return request && client.show(request.id);
      }),
    sign: (request, verdict, { by = operator, ...more } = {}) =>
      client.decide({ request, verdict, key: by.key, ...more }),
    reaches: (task, state) => eventually(async () => (await effectOf(task))?.state === state),
    waitsFor: (task, what) =>
      eventually(async () => (await client.status(task)).waitingFor?.find((wait) => wait.what === what)),
    /** Moves a task's sends into the past, which spares a test the hours that providers count in. */
    age: ({ taskId }, interval) =>
      rows(
        `update effects set first_sent_at = first_sent_at - $2::interval, sent_at = sent_at - $2::interval,
           quiet_at = quiet_at - $2::interval where task_id = $1`,
        taskId,
        interval,
      ),
    reset: ({ taskId }) => resetWorkflow(temporal, taskId),
    /** Waits until the lost attempt that a request is about can no longer land. */
    quiet: ({ notBefore }) => eventually(() => Date.now() > Date.parse(notBefore) + 1),
  };
}
