import { afterAll, expect, test, vi } from 'vitest';
import { openDatabase } from '../../store/database.js';
import { noticingTerminations } from '../../workers/sweeper.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, temporal, rows } = await sharedStack();
const database = openDatabase(stack.databaseUrl);
afterAll(database.close);

test('a worker that starts long after a termination puts that task first in line for a check', async () => {
  for (const workflowId of ['acme/ended', 'acme/parked']) {
    await temporal.workflow.start('agentTask', { workflowId, taskQueue: 'countersign' });
    await rows(
      `insert into tasks (id, tenant, subject, scopes, granted_at, agent, goal, input, fingerprint)
       values ($1, 'acme', 'clerk', '[]', now(), 'payables', '""', 'null', '')`,
      workflowId,
    );
  }
  await temporal.workflow.getHandle('acme/ended').terminate();
  await eventually(async () => (await temporal.workflow.count("ExecutionStatus = 'Terminated'")).count);

  vi.setSystemTime(Date.now() + 3_600_000);
  await noticingTerminations()({ database }, temporal);
  expect(await rows("select id from tasks where checked_at = 'epoch'")).toEqual([{ id: 'acme/ended' }]);
});
