import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { startStack } from 'countersign/testing';
import pg from 'pg';
import { afterAll, expect, inject, vi } from 'vitest';
import { loadSettings } from '../../config/settings.js';
import { localService } from '../../service/local.js';
import { describe } from '../../temporal/inspect.js';

/**
 * Polls until `read` neither throws nor returns something falsy, and returns that. It asks less often as it waits, or
 * on a busy machine the polls would take the CPU from the work that they wait for.
 */
export function eventually(read, timeout = 60_000) {
  const began = performance.now();
  return vi.waitFor(
    async () => {
      try {
        const value = await read();
        expect(value).toBeTruthy();
        return value;
      } catch (error) {
        await sleep(Math.min((performance.now() - began) / 3, 700));
        throw error;
      }
    },
    { timeout, interval: 50 },
  );
}

/** A stack for one test file, in the shared servers, with the means to look behind the client. Await it at the top. */
export async function sharedStack() {
  const stack = await startStack({ servers: inject('servers') });
  const client = stack.client();
  const connection = await Connection.connect({ address: stack.env.TEMPORAL_ADDRESS });
  const temporal = new Client({ connection, namespace: stack.env.TEMPORAL_NAMESPACE });
  const pool = new pg.Pool({ connectionString: stack.databaseUrl, max: 2 });
  const service = localService(loadSettings(stack.env));
  afterAll(async () => {
    await service.close();
    await stack.stop();
    await Promise.all([connection.close(), pool.end()]);
  });

  /** Waits until a task has `count` open requests, and returns them in the order of their IDs. */
  const requestsOf = async (task, count = 1) => {
    const ids = await eventually(async () => {
      const { waitingFor = [] } = await client.status(task);
      const open = waitingFor.flatMap(({ requestId }) => requestId ?? []);
      return open.length === count && open.sort();
    });
    return Promise.all(ids.map((id) => eventually(() => client.show(id))));
  };

  return {
    stack,
    client,
    service,
    temporal,
    rows: async (text, ...values) => (await pool.query(text, values)).rows,
    /** Starts a task as `test-user` of `acme`, unless `caller` says otherwise. */
    start: async (agent, { caller, ...submission } = {}) =>
      client.start({ agent, goal: 'Do the work.', token: await stack.token(caller), ...submission }),
    /** Resets a task's workflow to its first workflow task, as an operator can. */
    reset: ({ taskId }) =>
      temporal.workflowService.resetWorkflowExecution({
        namespace: stack.env.TEMPORAL_NAMESPACE,
        workflowExecution: { workflowId: taskId },
        workflowTaskFinishEventId: 4,
        requestId: randomUUID(),
      }),
    /** Leaves Temporal as it is once a workflow's retention is over. */
    async forget(workflowId) {
      const { namespace } = temporal.options;
      await temporal.workflowService.deleteWorkflowExecution({ namespace, workflowExecution: { workflowId } });
      await eventually(async () => !(await describe(temporal, workflowId)));
    },
    requestsOf,
    requestOf: async (task) => (await requestsOf(task))[0],
  };
}
