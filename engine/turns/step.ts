import { CountersignError } from '../../protocol/errors.js';
import { MODEL_NODE } from '../../protocol/ids.js';
import { oneCallOf } from '../../protocol/work.js';
import { openRequest } from '../../store/requests.js';
import { statusOf } from '../../store/status.js';
import { mayAct, withTask } from '../../store/tasks.js';
import { callsOfStep, loadTranscript, type Transcript } from '../../store/transcript.js';
import type { TurnReport } from '../reports.js';
import { RETRY_OR_ABORT, reportRequest } from '../requests/report.js';
import { type LoopServices, refTo } from '../services.js';
import { endOneCall } from '../tasks/one-call.js';
import { spentBudget } from './budget.js';
import { allFit } from './offer.js';
import { retrieve } from './retrieve.js';
import { takeTurn, turnReport } from './turn.js';

/** What the rows already say about a step. After a retry or a reset, the model's recorded decision stands. */
async function recorded(services: LoopServices, transcript: Transcript, step: number): Promise<TurnReport | undefined> {
  const { sql } = services.database;
  const { task, calls, requests } = transcript;
  if (task.state !== 'running') return { status: 'ended', result: await statusOf(sql, task) };
  if (task.stop) return { status: 'stopped' };
  if (step <= task.steps) return turnReport(services, await callsOfStep(sql, task.id, step));
  if (step > task.steps + 1) throw new CountersignError('not_found', `The model has not taken step ${task.steps + 1}.`);

  const unfinished = calls.filter(({ status, dispatched }) => dispatched && status === null);
  if (unfinished.length > 0) return { status: 'unfinished', calls: unfinished.map((call) => refTo(services, call)) };
  const open = requests.find(({ outcome }) => outcome === null);
  return open && reportRequest(services, transcript, open);
}

async function advance(services: LoopServices, transcript: Transcript, step: number): Promise<TurnReport | undefined> {
  const { task, calls } = transcript;
  if (oneCallOf(task.agent)) {
    await endOneCall(services, task.id);
    return undefined;
  }
  const agent = services.agents.get(task.agent);
  // This error is retried and fails no task, because during a deploy another worker may have the agent.
  if (!agent) throw new Error(`This worker's config has no agent "${task.agent}". Put it back, or cancel the task.`);

  const lacksOffer = !task.offer && !allFit(agent, task.scopes);
  if (task.offerStep < step && (lacksOffer || calls.some(({ status }) => status === null))) {
    await retrieve(services)({ taskId: task.id, step });
    return undefined;
  }
  const spent = spentBudget(agent, transcript);
  if (!spent) return takeTurn(services, agent, transcript);

  const lost =
    task.lostReplies > 0 ? ` ${task.lostReplies} of the model's replies could not be read or came too late.` : '';
  const detail = `The task has used ${spent}, which is its budget.${lost} A retry grants as much again.`;
  await withTask(services.database, task.id, async (locked) => {
    if (mayAct(locked.task)) await openRequest(locked, MODEL_NODE, { kind: 'budget', detail, policy: RETRY_OR_ABORT });
  });
  return undefined;
}

export const callModel =
  (services: LoopServices) =>
  async ({ taskId, step }: { taskId: string; step: number }): Promise<TurnReport> => {
    for (;;) {
      const transcript = await loadTranscript(services.database.sql, taskId);
      const report = (await recorded(services, transcript, step)) ?? (await advance(services, transcript, step));
      if (report) return report;
    }
  };
