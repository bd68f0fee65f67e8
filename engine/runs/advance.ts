// Takes a run's lines as far as they can go now, a group at a time. Each has the steps and the gate of a single call.
import { chunksOf, groupBy } from '../../protocol/groups.js';
import { CANCELLED, isInDoubt } from '../../protocol/task.js';
import { loadCalls } from '../../store/call-rows.js';
import { editOf } from '../../store/calls.js';
import { only } from '../../store/database.js';
import { countFailure, findRun, linesNumbered, parkLines, type Run, type TakenLine } from '../../store/runs.js';
import { nudgeAll } from '../../store/sweeping.js';
import { stopTask } from '../../store/tasks.js';
import type { Dispatch } from '../calls/invoke.js';
import { withTool } from '../calls/placement.js';
import { prepare, spinGuard, takeStep } from '../calls/run.js';
import { claimAndSend, type Outgoing } from '../calls/send.js';
import { type CallState, stateOf } from '../calls/state.js';
import type { CallReport } from '../reports.js';
import type { Services } from '../services.js';
import { finish } from '../tasks/finish.js';
import { endOneCalls } from '../tasks/one-call.js';

/** After this long an activity begins no further group, so a worker that is to stop does not wait for a whole file. */
const STRETCH_MS = 2000;
const MOST_FAILURES = 5;

type Next =
  /** Its rows have changed, and are read again. */
  | { to: 'look'; key?: string }
  | { to: 'send'; outgoing: Outgoing }
  /** Its call has its result. */
  | { to: 'end' }
  | { to: 'wait'; afterMs: number | null }
  /** It is in doubt, and gets a workflow of its own. */
  | { to: 'leave' };

function waitFor(report: CallReport | undefined): Next {
  if (!report) return { to: 'look' };
  if ('request' in report) return { to: 'wait', afterMs: report.recheckAfterMs ?? null };
  return { to: 'wait', afterMs: 'retryAfterMs' in report ? report.retryAfterMs : 0 };
}

async function nextFor(dispatch: Dispatch, state: CallState): Promise<Next> {
  const { services, task, call, effect, now, dispatchedAt } = dispatch;
  if (isInDoubt(effect?.state)) return { to: 'leave' };
  if (task.stop && state.name !== 'delegating') {
    await finish(services)({ taskId: task.id, stop: task.stop });
    return { to: 'look' };
  }
  if (state.name === 'finished') {
    const edit = state.status === 'edited' && (await editOf(services.database.sql, task.id, call.key));
    return edit ? { to: 'look', key: edit.key } : { to: 'end' };
  }
  if (state.name === 'ready') {
    let outgoing: Outgoing | undefined;
    const delay = await withTool(dispatch, async (job) => {
      outgoing = await prepare(job);
    });
    return outgoing ? { to: 'send', outgoing } : waitFor(delay);
  }
  // A request that has only just opened has no signatures to read.
  const opened = state.name === 'asking' ? state.request.body : undefined;
  if (opened?.deadline && new Date(opened.openedAt) > dispatchedAt)
    return { to: 'wait', afterMs: Date.parse(opened.deadline) - now.getTime() };
  return waitFor(await takeStep(dispatch, state));
}

/** Returns how many sends it claimed. */
async function advanceGroup(services: Services, run: Run, group: TakenLine[]): Promise<number> {
  const { database, host } = services;
  const guard = spinGuard();
  const parked: (TakenLine & { afterMs: number | null })[] = [];
  let [open, sends, dispatchedAt]: [TakenLine[], number, Date?] = [group, 0];
  if (run.cancelled) for (const { taskId } of group) await stopTask(database.sql, taskId, CANCELLED);

  while (open.length > 0) {
    const all = await loadCalls(database.sql, open);
    const began: Date = dispatchedAt ?? only(all).now;
    dispatchedAt = began;
    // An attempt that Temporal has given up on must not cut across the one that replaced it.
    host.signal().throwIfAborted();
    const stepping = all.flatMap((rows, index) => {
      if (rows.task.state !== 'running' || rows.task.run !== run.id) return [];
      const state = stateOf(rows, began);
      guard(rows, state);
      const line = open[index] as TakenLine;
      return nextFor({ ...rows, services, dispatchedAt: began }, state).then((next) => ({ line, next }));
    });
    const steps = await Promise.all(stepping);
    const lines = groupBy(steps, ({ next }) => next.to);
    const going = (to: Next['to']): TakenLine[] => lines.get(to)?.map(({ line }) => line) ?? [];

    if (lines.has('leave')) await nudgeAll(database.sql, going('leave'), 'leave');
    const outgoing = steps.flatMap(({ next }) => (next.to === 'send' ? next.outgoing : []));
    const sent = outgoing.length > 0 ? await claimAndSend(services, outgoing) : [];
    sends += sent.length;
    const ending = [...going('end').map(({ taskId }) => taskId), ...sent];
    const ended = new Set(ending.length > 0 ? (await endOneCalls(services, ending)).map(({ id }) => id) : []);

    open = [];
    for (const { line, next } of steps) {
      if (next.to === 'wait' || next.to === 'leave')
        parked.push({ ...line, afterMs: next.to === 'wait' ? next.afterMs : null });
      else if (!ended.has(line.taskId)) open.push({ ...line, key: (next.to === 'look' && next.key) || line.key });
    }
  }
  if (parked.length > 0) await parkLines(database.sql, run.id, parked);
  return sends;
}

/** One line's fault must not stop a whole run. So a group that keeps failing is split into workflows of their own. */
async function giveUpOn({ database: { sql }, host }: Services, run: Run, group: TakenLine[]): Promise<void> {
  if (host.signal().aborted) return;
  const ids = group.map(({ taskId }) => taskId);
  const hopeless = await countFailure(sql, ids, MOST_FAILURES);
  const leaving = group.flatMap((line) => (hopeless.includes(line.taskId) ? { ...line, afterMs: null } : []));
  if (leaving.length === 0) return;
  await nudgeAll(sql, leaving, 'leave');
  await parkLines(sql, run.id, leaving);
}

/** It may run any number of times, on any worker, even at once. The lines that it does not get to stay due. */
export const advanceLines =
  (services: Services) =>
  async (stretch: { run: string; tool: string; numbers: number[] }): Promise<{ lines: number; sends: number }> => {
    const { sql } = services.database;
    const until = Date.now() + STRETCH_MS;
    const [run, lines] = await Promise.all([
      findRun(sql, stretch.run),
      linesNumbered(sql, stretch.run, stretch.numbers),
    ]);
    const done = { lines: 0, sends: 0 };
    if (!run) return done;
    for (const group of chunksOf(lines, services.catalog.get(stretch.tool)?.concurrency ?? 1)) {
      done.sends += await advanceGroup(services, run, group).catch(async (error: unknown) => {
        await giveUpOn(services, run, group).catch(() => {});
        throw error;
      });
      done.lines += group.length;
      if (Date.now() > until) break;
    }
    return done;
  };
