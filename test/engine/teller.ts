// The workbench with the test bank and its tools, for rules that must hold against a bank's own books.
import { testApprover } from 'countersign/testing';
import { afterAll } from 'vitest';
import { taskStatus } from '../../client/calls.js';
import configure from '../effects/config.mjs';
import { startBank } from '../support/bank.js';
import { openWorkbench } from './workbench.js';

export const approver = testApprover({ subject: 'approver', roles: ['approver'] });
export const operator = testApprover({ subject: 'operator', roles: ['operator'] });

const MAX_DISPATCHES = 100;

/** Await it at the top of a file. `toolsFor` gets the bank's URL, and gives further tools. */
export async function openTeller({ limits = undefined, toolsFor = (_) => [] } = {}) {
  const bench = await openWorkbench();
  const bank = await startBank();
  afterAll(bank.stop);
  const { tools } = configure({ bankUrl: bank.url, tools: toolsFor(bank.url) });
  const worker = await bench.deploy({ tools, limits, approvers: [approver.entry, operator.entry] });

  /** Plays the workflow: dispatches a call and sits out its timers, until it has ended or waits for someone else. */
  async function follow({ taskId, key }) {
    for (let count = 0; count < MAX_DISPATCHES; count++) {
      const report = await worker.run({ taskId, key });
      if (!report.retryAfterMs || report.status === 'blocked') return { taskId, key, ...report };
      await bench.pass(`${report.retryAfterMs} ms`);
    }
    throw new Error(`The call is still on a timer after ${MAX_DISPATCHES} dispatches.`);
  }

  /** By default each invoice has a tenant to itself, so that no test trips another's breaker. */
  const propose = (tool, invoice, { tenant = `tenant-${invoice.id}`, ...args } = {}) =>
    worker.propose({ invoice: invoice.id, ...args }, { tool, tenant });

  return {
    ...bench,
    bank,
    worker,
    follow,
    propose,
    /** A new task's call, followed. The result is both the call and its last report. */
    pay: async (...proposal) => follow(await propose(...proposal)),
    /** The same in a further turn of a task. */
    payIn: async (task, tool, invoice, args = {}) =>
      follow(await worker.proposeIn(task, { invoice: invoice.id, ...args }, tool)),
    /** The status of each of a task's effects, as its caller reads them. */
    statuses: async ({ taskId }) => (await taskStatus(bench.service, taskId)).effects.map(({ status }) => status),
    effectOf: async ({ key }) => (await bench.sql`select * from effects where key = ${key}`)[0],
  };
}
