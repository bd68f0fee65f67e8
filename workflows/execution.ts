import {
  ActivityFailure,
  ApplicationFailure,
  condition,
  defineSignal,
  makeContinueAsNewFunc,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import { limits } from '../protocol/limits.js';
import {
  type Activities,
  type CallRef,
  DECISION_SIGNAL,
  type Judgement,
  type Judging,
  RECHECK_SIGNAL,
  type Report,
  TROUBLE,
  type Waiting,
} from '../protocol/messages.js';
import type { Stop } from '../protocol/task.js';
import { summaryText } from '../protocol/text.js';
import { URGENT } from '../protocol/workflow-options.js';
import { execute, type Input, type Naming, type Output, QUEUE_PATIENCE_MS, unlessUnclaimed } from './activities.js';
import { Display } from './display.js';

// A cold worker must replay an execution within one workflow task's timeout, on a busy machine too.
const EVENTS_PER_EXECUTION = 1000;
const MAX_QUEUE_PATIENCE_MS = 120_000;
const REQUEST_ID = /^[^\0]{1,200}#\d{1,9}$/;

function reportInFailure(error: unknown): Report {
  const cause = error instanceof ActivityFailure && error.cause;
  if (!(cause instanceof ApplicationFailure && cause.type === TROUBLE)) throw error;
  return (cause.details?.[0] ?? {}) as Report;
}

/** One execution of a workflow: its activities, its waits, and the moment at which it continues as new. */
export class Execution {
  readonly display = new Display();
  stop: Stop | undefined;
  /**
   * The workflow must not continue as new before its stop is in the rows, or the next execution would not know of it.
   */
  stopIsInRows = false;
  private readonly calls = new Map<string, Promise<Report>>();
  /** The requests that signals have named, and those that the judge has found closed. */
  private readonly signalled = new Set<string>();
  private readonly decided = new Set<string>();
  private judging = false;
  /** Counts what may have changed the rows behind the workflow's back. */
  rechecks = 0;
  private activitiesRunning = 0;

  /** `taskId` is the workflow's ID. The IDs of the requests that it waits for start with `prefix`. */
  constructor(
    readonly taskId: string,
    prefix = `${taskId}#`,
  ) {
    setHandler(defineSignal(RECHECK_SIGNAL), () => this.recheck());
    // Anyone can send anything, so only what could be a request's ID travels on.
    setHandler(defineSignal<[unknown]>(DECISION_SIGNAL), (id) => {
      const plausible = typeof id === 'string' && id.startsWith(prefix) && REQUEST_ID.test(id);
      if (plausible && this.signalled.size < limits.pageItems) this.signalled.add(id);
    });
  }

  /** Stops the workflow. If it is stopped twice, the first reason stands. */
  halt(stop: Stop): Stop {
    this.stop ??= stop;
    return this.stop;
  }

  /** Does the work while decisions are judged. If history grows long first, continues as new with `input`. */
  async host<Result>(work: () => Promise<Result>, input: unknown): Promise<Result> {
    const finish = async (): Promise<{ result: Result }> => {
      const result = await work();
      await condition(() => !this.judging && this.signalled.size === 0);
      return { result };
    };
    const done = await Promise.race([finish(), condition(() => this.renewable), this.judgeAsSignalled()]);
    if (done) return done.result;
    return makeContinueAsNewFunc({ typedSearchAttributes: workflowInfo().typedSearchAttributes })(input);
  }

  async execute<Name extends keyof Activities>(name: Name, input: Input<Name>, naming: Naming): Promise<Output<Name>> {
    if (this.renewable) await condition(() => !this.renewable);
    this.activitiesRunning++;
    try {
      return await execute(name, input, naming);
    } finally {
      this.activitiesRunning--;
    }
  }

  /** Repeats an attempt, after a timer or a person's answer, until its report is no wait. */
  async outwait(key: string, firstLabel: string, attempt: (label: string) => Promise<Report>): Promise<Report> {
    for (let label = firstLabel; ; ) {
      const rechecks = this.rechecks;
      const report = this.display.note(await attempt(label));
      label = report.label ?? label;
      if (!report.wait) {
        this.display.park(key, undefined);
        return report;
      }
      // A failure of these calls is dropped here, since whoever needs their results asks again and meets it then.
      for (const other of report.others ?? []) this.finishCall(other).catch(() => {});
      await this.wait(key, label, report.wait, rechecks);
    }
  }

  /** Sees a call through to its result. Temporal refuses an activity ID that is in use, so callers share one. */
  finishCall(call: CallRef): Promise<Report> {
    const { key } = call;
    const moving = { ...call };
    const finishing =
      this.calls.get(key) ??
      this.outwait(key, call.label, (summary) => this.dispatch(moving, summary))
        .then((report) => (report.calls?.[0] ? this.finishCall(report.calls[0]) : report))
        .finally(() => this.calls.delete(key));
    this.calls.set(key, finishing);
    return finishing;
  }

  /** Ends every wait, so that each call looks at its rows again. */
  recheck(): void {
    this.rechecks++;
  }

  /** Runs for as long as the workflow does. A decision that this misses is a row, and is signalled again. */
  private async judgeAsSignalled(): Promise<never> {
    for (;;) {
      await condition(() => this.signalled.size > 0);
      const [first = ''] = this.signalled;
      const taskId = first.slice(0, first.lastIndexOf('#'));
      const named = [...this.signalled].filter((id) => id.slice(0, id.lastIndexOf('#')) === taskId);
      for (const id of named) this.signalled.delete(id);
      // A run keeps its waits in the rows, and the judge wakes a line there unless it is told that a workflow waits.
      const judging = { taskId, requestIds: taskId === this.taskId ? named : [] };
      this.judging = true;
      let judgement = await this.judge(judging);
      while (judgement?.queue)
        judgement = (await this.judge(judging, judgement.queue)) ?? (await this.judge({ ...judging, unserved: true }));
      this.judging = false;
    }
  }

  /** Undefined if the activity failed, as it does on a queue that no worker serves. */
  private async judge(judging: Judging, taskQueue?: string): Promise<Judgement | undefined> {
    const placing = taskQueue && { taskQueue, scheduleToStartTimeout: QUEUE_PATIENCE_MS };
    try {
      // Not a local activity: a slow one beside other activities has left a history that could not be replayed.
      const judgement = await this.execute('judgeDecisions', judging, {
        summary: 'verify signatures',
        priority: URGENT,
        ...placing,
      });
      for (const id of judgement.closed ?? []) this.decided.add(id);
      return judgement;
    } catch (error) {
      if (error instanceof ActivityFailure) return undefined;
      throw error;
    }
  }

  /** Tries the queue that the call was last seen to have. If no worker takes it there, the loop's workers are asked. */
  private async dispatch(call: CallRef, summary: string): Promise<Report> {
    const { key, step, tool } = call;
    const input = { taskId: this.taskId, step, key };
    const naming = { activityId: `${tool}:${key}`, summary, ...(this.display.isInDoubt(key) && { priority: URGENT }) };

    for (let patienceMs = QUEUE_PATIENCE_MS, movedBefore = false; ; ) {
      const placing = call.queue && { taskQueue: call.queue, scheduleToStartTimeout: patienceMs };
      const report: Report | undefined = await this.execute('runTool', input, { ...naming, ...placing })
        .catch(reportInFailure)
        .catch((error: unknown) => (placing ? unlessUnclaimed(error) : Promise.reject(error)));
      if (!report) {
        call.queue = undefined;
        movedBefore = false;
        patienceMs = Math.min(2 * patienceMs, MAX_QUEUE_PATIENCE_MS);
        continue;
      }
      if (!report.queue) return report;
      call.queue = report.queue === workflowInfo().taskQueue ? undefined : report.queue;
      this.display.note(report);
      if (report.wait?.what === 'worker') this.display.park(key, { ...report.wait, label: summary });
      // Two versions of a config can each send the call to the other's queue, so a second move waits first.
      if (movedBefore) await sleep(report.wait?.afterMs ?? QUEUE_PATIENCE_MS);
      movedBefore = true;
    }
  }

  // `rechecks` dates from before the activity, so a change that raced with it is not slept through.
  private async wait(key: string, label: string, wait: Waiting, rechecks: number): Promise<void> {
    const { what, hold, afterMs, requestId = '', approvedAs = '' } = wait;
    const over = (): boolean =>
      this.rechecks !== rechecks || this.decided.has(requestId) || this.decided.has(approvedAs);
    if (!over()) {
      this.display.park(key, { ...wait, label });
      // In the UI's timeline, a green activity and then a bare timer would pass for a payment that was made.
      const summary = summaryText(`${hold ? `HELD (${hold})` : `waiting (${what})`}: ${label}`);
      await (afterMs === undefined ? condition(over) : condition(over, Math.max(afterMs, 1), { summary }));
    }
    if (this.decided.has(requestId)) this.display.park(key, undefined);
    this.decided.delete(requestId);
    this.decided.delete(approvedAs);
  }

  // Whether the workflow may continue as new. Open waits do not prevent that, since the next execution finds each in
  // the rows.
  private get renewable(): boolean {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    const long = historyLength > EVENTS_PER_EXECUTION || continueAsNewSuggested;
    return long && this.display.begun && this.activitiesRunning === 0 && (!this.stop || this.stopIsInRows);
  }
}
