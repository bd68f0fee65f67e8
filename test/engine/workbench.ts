// The engine on PostgreSQL alone. A test plays the workflow, and moves the database's clock instead of waiting.

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, outcome, z } from 'countersign';
import { testApprover } from 'countersign/testing';
import { afterAll, inject, vi } from 'vitest';
import { readPrivateKey } from '../../auth/approver-keys.js';
import { signDecision } from '../../auth/decision.js';
import { loadSettings } from '../../config/settings.js';
import { setUp } from '../../config/setup.js';
import { runTool } from '../../engine/calls/run.js';
import { publishSetup, rememberDefinitions } from '../../engine/deployment.js';
import { takeEndedHolds } from '../../engine/holds/lines.js';
import { judgeDecisions } from '../../engine/requests/judge.js';
import { requestRelease } from '../../engine/requests/release.js';
import { checkSettlement } from '../../engine/settlement/check.js';
import { planWork, recordOneCalls } from '../../engine/tasks/one-call.js';
import { rowFor } from '../../engine/turns/proposals.js';
import { mandateWork } from '../../protocol/work.js';
import { localService } from '../../service/local.js';
import { openDatabase } from '../../store/database.js';
import { addDelivery, receiptsOf } from '../../store/deliveries.js';
import { completeTask } from '../../store/ending.js';
import { freezesInForce, insertFreeze, markLifted } from '../../store/freezes.js';
import { addTask, findTask, withTask } from '../../store/tasks.js';
import { recordTurn } from '../../store/transcript.js';
import { puppet } from '../support/desk.js';
import { copyTemplate } from '../support/template.js';

export const [first, second, third] = ['first', 'second', 'third'].map((subject) => testApprover({ subject }));
export const cfo = testApprover({ subject: 'cfo', roles: ['cfo'] });

const quiet = { debug() {}, info() {}, warn() {}, error() {} };

/** A destructive payment that lands in `bank`. Its arguments are `{ id, eur, to }`. */
export const payTool = (bank, more = {}) =>
  defineTool({
    name: 'pay',
    description: 'Pay an invoice.',
    effect: 'destructive',
    input: z.object({ id: z.string(), eur: z.string().default('100.00'), to: z.string().optional() }),
    businessKey: ({ id }) => `pay:${id}`,
    amount: ({ eur }) => ({ value: eur, currency: 'EUR' }),
    payee: ({ to }) => to,
    run: ({ id }) => outcome.ok({ number: bank.push(id) }),
    ...(more.effect === 'write' && { approval: 'none' }),
    ...more,
  });

export const lost = () => {
  throw new Error('504');
};

/** A handler that notes the call's ID in `log`, and then ends as `end` does. */
export const noting =
  (log, end) =>
  ({ id }) => {
    log.push(id);
    return end();
  };

/** Await it at the top of a file, whose tests then take turns, because they share the clock. */
export async function openWorkbench() {
  const url = await copyTemplate(inject('servers').databaseUrl);
  const database = openDatabase(url);
  const { sql } = database;
  const service = localService(loadSettings({ DATABASE_URL: url, COUNTERSIGN_TASK_QUEUE: 'engine' }));
  afterAll(() => Promise.all([database.close(), service.close()]));

  /** A worker with this config. `host` overrides what Temporal would say. */
  async function deploy({ host, ...config }) {
    const approvers = [first, second, third, cfo].map(({ entry }) => entry);
    const services = {
      ...(await setUp({ agents: [puppet()], approvers, ...config }, quiet)),
      database,
      taskQueue: 'engine',
      log: quiet,
      host: {
        signal: () => new AbortController().signal,
        queue: () => 'engine',
        isServed: async () => true,
        witnessed: async () => [],
        witness: async () => {},
        newsOf: async () => 'none',
        ...host,
      },
    };
    await Promise.all([rememberDefinitions(services), publishSetup(services)]);
    return workerOf(services);
  }

  function workerOf(services) {
    /** One dispatch of a call, and its report. As in a workflow, it never shares its millisecond with the one before. */
    const run = ({ taskId, key }) => sleep(2).then(() => runTool(services)({ taskId, key, step: 1 }));

    /** Signs a request, or else the latest of a call, and stores the decision. */
    async function deliver(about, verdict = 'approve', { by = first, at, ...choice } = {}) {
      const request = 'policy' in about ? about : (await requestsOf(about)).at(-1).body;
      // A signer's clock agrees with the database's, unless the test says when it signed.
      vi.setSystemTime(at ?? (await sql`select clock_timestamp() as now`)[0].now);
      const signing = signDecision(request, { verdict, ...choice }, readPrivateKey(by.key));
      vi.useRealTimers();
      return addDelivery(sql, request.id, await signing);
    }

    /** The same, and then it is judged. Returns the receipt. */
    const sign = async (...decision) => {
      const delivery = await deliver(...decision);
      return judge(delivery, [delivery.requestId]);
    };

    async function judge({ id, taskId }, requestIds = []) {
      const { queue } = await judgeDecisions(services, { taskId, requestIds });
      return (await receiptsOf(sql, [id])).get(id) ?? { queue };
    }

    /** A new task whose model has made one call. */
    async function propose(args, { tool = 'pay', ...more } = {}) {
      const taskId = `${more.tenant ?? 'acme'}/${randomUUID()}`;
      const caller = { tenant: 'acme', subject: 'clerk', scopes: [], grantedAt: new Date() };
      const work = { agent: 'puppet', goal: 'Pay.', input: null, fingerprint: '', batch: null, scheduledAt: null };
      await database.transaction((sql) => addTask(sql, { ...caller, ...work, id: taskId, ...more }));
      return proposeIn({ taskId }, args, tool);
    }

    /** A further turn of a task. */
    async function proposeIn({ taskId }, args, tool = 'pay') {
      const [task, agent] = [await findTask(sql, taskId), services.agents.get('puppet')];
      const parsed = await agent.tools.get(tool).input.parse(args, task);
      const call = rowFor({ agent, transcript: { task } }, { tool, args }, parsed);
      const usage = {
        steps: task.steps + 1,
        tokens: 0,
        workingMs: 0,
        inputTokens: 0,
        outputTokens: 0,
        cachedTokens: 0,
      };
      const turn = {
        step: usage.steps,
        content: {},
        offered: [],
        note: null,
        concluding: false,
        contextFrom: 1,
        usage,
      };
      await recordTurn(sql, taskId, { ...turn, calls: [call] });
      return { taskId, key: call.key };
    }

    /** Proposes a call and dispatches it once. The result is both the call and its report. */
    async function start(...proposal) {
      const call = await propose(...proposal);
      return { ...call, ...(await run(call)) };
    }

    return {
      services,
      run,
      sign,
      deliver,
      judge,
      propose,
      proposeIn,
      start,
      /** The same, and then it is approved and dispatched again. */
      async startApproved(...proposal) {
        const { taskId, key, request } = await start(...proposal);
        await sign(request);
        return { taskId, key, ...(await run({ taskId, key })) };
      },
      async release(call, reason = 'It came back.') {
        await requestRelease(database, call.taskId, call.key, reason, { subject: 'treasurer', verified: true });
        return sign(call);
      },
      /** Admits the asking for a mandate, and dispatches it once. The result is both the call and its report. */
      async askForMandate(bounds, { tenant = 'acme', subject = 'manager' } = {}) {
        const [taskId, caller] = [`${tenant}/${randomUUID()}`, { tenant, subject, scopes: [], grantedAt: new Date() }];
        const work = mandateWork(bounds);
        const call = await planWork(services, taskId, caller, work);
        const task = { ...caller, ...work, id: taskId, input: null, fingerprint: '', batch: null, scheduledAt: null };
        await database.transaction((sql) => addTask(sql, task));
        await recordOneCalls(sql, [{ taskId, call }]);
        return { taskId, key: call.key, ...(await run({ taskId, key: call.key })) };
      },
      /** Runs a settlement's check, if one is due. */
      check: async (call) => (await checkSettlement(services)(call)).status,
      /** Ends a task whose calls have finished, as its model's answer would. */
      complete: ({ taskId }) => withTask(database, taskId, (locked) => completeTask(locked, 'Done.')),
      /** Of these calls, those that the sweeper would wake now. */
      async woken(...calls) {
        const keys = (await takeEndedHolds(services, 1000)).map(({ key }) => key);
        return calls.filter(({ key }) => keys.includes(key));
      },
    };
  }

  const requestsOf = ({ key }) => sql`select * from requests where topic = ${key} order by number`;

  return {
    url,
    database,
    sql,
    service,
    deploy,
    requestsOf,
    freeze: (scope) => insertFreeze(database, { tenant: null, tool: null, reason: 'Fraud.', setBy: 'test', ...scope }),
    async unfreeze() {
      for (const each of await freezesInForce(sql)) await markLifted(database, each, { subject: 'test' });
    },
    newTenant: () => `tenant-${randomUUID().slice(0, 8)}`,
    pass: (span) => sql`update clock.ahead set span = span + ${span}::interval`,
    now: async () => (await sql`select now()`)[0].now,
    /** What the model reads of a call. */
    told: async ({ key }) => JSON.parse((await sql`select shown from calls where key = ${key}`)[0].shown),
    eventsOf: async ({ taskId }, type) =>
      (
        await sql`select details from events where task_id = ${taskId} and details ->> 'type' = ${type} order by happens_at`
      ).map(({ details }) => details),
  };
}
