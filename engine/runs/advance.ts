// Takes a run's lines as far as they can go now, a slice at a time. Each has the steps and the gate of a single call.
import pMap from 'p-map';
import { groupBy } from '../../protocol/groups.js';
import { CANCELLED, isInDoubt } from '../../protocol/task.js';
import { type CallRows, loadCalls } from '../../store/call-rows.js';
import { editOf } from '../../store/calls.js';
import { only } from '../../store/database.js';
import { nudgeAll } from '../../store/nudges.js';
import {
  countFailure,
  findRun,
  linesNumbered,
  parkAsking,
  parkLines,
  type Run,
  type TakenLine,
} from '../../store/runs.js';
import { stopTask } from '../../store/tasks.js';
import type { Dispatch } from '../calls/invoke.js';
import { withTool } from '../calls/placement.js';
import { prepare, spinGuard, takeStep } from '../calls/run.js';
import type { Outgoing } from '../calls/send.js';
import { type CallState, stateOf } from '../calls/state.js';
import type { CallReport } from '../reports.js';
import type { Services } from '../services.js';
import { finish } from '../tasks/finish.js';
import { endOneCalls } from '../tasks/one-call.js';
import { inSlices, type Pace, sendInGroups } from './pace.js';

const MOST_FAILURES = 5;

type Next =
  /** The line's rows have changed, and are read again. */
  | { to: 'look'; key?: string }
  | { to: 'send'; outgoing: Outgoing }
  /** The line's call has its result. */
  | { to: 'end' }
  | { to: 'wait'; afterMs: number | null }
  /** The line is in doubt, and gets a workflow of its own. */
  | { to: 'leave' };

function waitFor(report: CallReport | undefined): Next {
  if (!report) return { to: 'look' };
  if ('request' in report) return { to: 'wait', afterMs: report.recheckAfterMs ?? null };
  return { to: 'wait', afterMs: 'retryAfterMs' in report ? report.retryAfterMs : 0 };
}

async function nextFor(dispatch: Dispatch, state: CallState): Promise<Next> {
  const { services, task, call, effect } = dispatch;
  if (isInDoubt(effect?.state)) return { to: 'leave' };
  if (call.status === 'edited')
    return { to: 'look', key: (await editOf(services.database.sql, task.id, call.key)).key };
  if (task.stop && state.name !== 'delegating') {
    const { status } = await finish(services)({ taskId: task.id, stop: task.stop });
    // After a restore, the line may be in doubt over an edit that its own call knows nothing of.
    return { to: status === 'ended' ? 'look' : 'leave' };
  }
  if (state.name === 'finished') return { to: 'end' };
  if (state.name === 'ready') {
    let outgoing: Outgoing | undefined;
    const delay = await withTool(dispatch, async (job) => {
      outgoing = await prepare(job);
    });
    return outgoing ? { to: 'send', outgoing } : waitFor(delay);
  }
  return waitFor(await takeStep(dispatch, state));
}

interface Step {
  line: TakenLine;
  next: Next;
}

/** Leaves out the lines that the run no longer serves, and those that it is too late to begin. */
async function stepsOf(
  services: Services,
  run: Run,
  lines: TakenLine[],
  { pace, guard, times }: { pace: Pace; guard: ReturnType<typeof spinGuard>; times: { dispatchedAt?: Date } },
): Promise<Step[]> {
  const all = await loadCalls(services.database.sql, lines);
  times.dispatchedAt ??= only(all).now;
  const { dispatchedAt } = times;
  // An attempt that Temporal has given up on must not cut across the one that replaced it.
  services.host.signal().throwIfAborted();
  const stepOf = async (rows: CallRows, index: number): Promise<Step[]> => {
    if (rows.task.state !== 'running' || rows.task.run !== run.id || pace.isLate()) return [];
    const state = stateOf(rows, dispatchedAt);
    guard(rows, state);
    return [{ line: lines[index] as TakenLine, next: await nextFor({ ...rows, services, dispatchedAt }, state) }];
  };
  return (await pMap(all, stepOf, { concurrency: pace.concurrency })).flat();
}

/** Returns how many sends it claimed. */
async function advanceSlice(services: Services, run: Run, slice: TakenLine[], pace: Pace): Promise<number> {
  const { sql } = services.database;
  const visit = { pace, guard: spinGuard(), times: {} };
  const parked: (TakenLine & { afterMs: number | null })[] = [];
  let open = slice;
  let sends = 0;
  if (run.cancelled) for (const { taskId } of slice) await stopTask(sql, taskId, CANCELLED);

  while (open.length > 0 && !pace.isLate()) {
    // Taken before the previews, so that slices are sent in the order of their file.
    const turn = pace.takeTurn();
    const steps = await stepsOf(services, run, open, visit).catch((error: unknown) => {
      turn.leave();
      throw error;
    });
    const outgoing = steps.flatMap(({ next }) => (next.to === 'send' ? next.outgoing : []));
    const sent = await sendInGroups(services, outgoing, pace, turn);
    sends += sent.length;

    const lines = groupBy(steps, ({ next }) => next.to);
    const going = (to: Next['to']): TakenLine[] => lines.get(to)?.map(({ line }) => line) ?? [];
    if (lines.has('leave')) await nudgeAll(sql, going('leave'), 'leave');
    const ending = [...going('end').map(({ taskId }) => taskId), ...sent];
    const unsent = going('send').filter(({ taskId }) => !sent.includes(taskId));
    const [ended, asking] = await Promise.all([
      ending.length > 0 ? endOneCalls(services, ending) : [],
      unsent.length > 0 ? parkAsking(sql, run.id, unsent) : [],
    ]);
    const dealtWith = new Set([...ended.map(({ id }) => id), ...asking]);

    open = [];
    for (const { line, next } of steps) {
      if (next.to === 'wait' || next.to === 'leave')
        parked.push({ ...line, afterMs: next.to === 'wait' ? next.afterMs : null });
      else if (!dealtWith.has(line.taskId)) open.push({ ...line, key: (next.to === 'look' && next.key) || line.key });
    }
  }
  if (parked.length > 0) await parkLines(sql, run.id, parked);
  return sends;
}

/** One line's fault must not stop a whole run. So a slice that keeps failing is split into workflows of their own. */
async function giveUpOn({ database: { sql }, host }: Services, run: Run, slice: TakenLine[]): Promise<void> {
  if (host.signal().aborted) return;
  const ids = slice.map(({ taskId }) => taskId);
  const hopeless = await countFailure(sql, ids, MOST_FAILURES);
  const leaving = slice.flatMap((line) => (hopeless.includes(line.taskId) ? { ...line, afterMs: null } : []));
  if (leaving.length === 0) return;
  await nudgeAll(sql, leaving, 'leave');
  await parkLines(sql, run.id, leaving);
}

/** This activity may run any number of times, on any worker, even at once. Lines that it does not reach stay due. */
export const advanceLines =
  (services: Services) =>
  async (stretch: { run: string; tool: string; numbers: number[] }): Promise<{ lines: number; sends: number }> => {
    const { sql } = services.database;
    const [run, lines] = await Promise.all([
      findRun(sql, stretch.run),
      linesNumbered(sql, stretch.run, stretch.numbers),
    ]);
    const done = { lines: 0, sends: 0 };
    if (!run) return done;
    await inSlices(lines, services.catalog.get(stretch.tool)?.concurrency ?? 1, async (slice, pace) => {
      const sends = await advanceSlice(services, run, slice, pace).catch(async (error: unknown) => {
        await giveUpOn(services, run, slice).catch(() => {});
        throw error;
      });
      done.sends += sends;
      done.lines += slice.length;
    });
    return done;
  };
