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
import {
  type Activities,
  type CallRef,
  type CallReport,
  type Delay,
  type Handover,
  type MayFlag,
  type Parked,
  type Question,
  RECHECK_SIGNAL,
  TROUBLE,
  type TurnReport,
} from '../protocol/messages.js';
import type { Stop } from '../protocol/task.js';
import { summaryText } from '../protocol/text.js';
import { URGENT } from '../protocol/workflow-options.js';
import {
  execute,
  type Input,
  isFormat2,
  type Naming,
  type Output,
  QUEUE_PATIENCE_MS,
  unlessUnclaimed,
} from './activities.js';
import { Decisions } from './decisions.js';
import { Display } from './display.js';
import { mustWait } from './router.js';

// A cold worker must replay a run within one workflow task's timeout, on a busy machine too.
const EVENTS_PER_RUN = 1000;
const MAX_QUEUE_PATIENCE_MS = 120_000;

type Report = (CallReport | TurnReport) & Pick<CallReport, 'label' | 'effect' | 'approved'> & MayFlag;

function parkingOf(label: string, report: (Delay | Question) & Pick<CallReport, 'approved'>): Parked {
  if ('request' in report) {
    const { request, notice: detail } = report;
    const { kind: what, openedAt: since, id: requestId } = request;
    const lastError = what === 'unknown_outcome' || what === 'auth_error' ? request.detail : undefined;
    const trail = detail ? [detail, ...(request.trail ?? [])] : request.trail;
    return { request: { ...request, trail }, wait: { what, label, since, requestId, lastError, detail } };
  }
  const { status, hold, until, worker, settlement, detail, retryAfterMs, approved } = report;
  const wait = { label, since: new Date().toISOString(), approvedAs: approved?.id };
  if (hold) return { wait: { what: 'held', hold, until, detail, ...wait } };
  if (settlement) return { wait: { what: 'settlement', detail, ...wait } };
  const nextAttempt = new Date(Date.now() + retryAfterMs).toISOString();
  return { wait: { what: worker ? 'worker' : status, ...wait, nextAttempt, lastError: detail } };
}

function reportInFailure(error: unknown): CallReport {
  const cause = error instanceof ActivityFailure && error.cause;
  if (!(cause instanceof ApplicationFailure && cause.type === TROUBLE)) throw error;
  return (cause.details?.[0] ?? {}) as CallReport;
}

/** One run of a workflow: its activities, its waits, and the moment at which it continues as new. */
export class Run {
  readonly display: Display;
  stop: Stop | undefined;
  private readonly decisions: Decisions;
  private readonly calls = new Map<string, Promise<CallReport>>();
  private readonly decided = new Set<string>();
  private rechecks = 0;
  private activitiesRunning = 0;

  constructor(
    readonly taskId: string,
    handover?: Handover,
  ) {
    this.stop = handover?.stop;
    this.display = new Display(taskId, handover);
    this.decisions = new Decisions(
      taskId,
      (change) => {
        if (change.closed) this.decided.add(change.id);
        this.display.noteSignatures(change);
      },
      handover,
    );
    setHandler(defineSignal(RECHECK_SIGNAL), () => this.recheck());
  }

  /** Does the work while taking decisions. If history grows long first, continues as new with `nextInput`. */
  async host<Result>(work: () => Promise<Result>, nextInput: (handover: Handover) => unknown): Promise<Result> {
    const finish = async (): Promise<Result> => {
      const result = await work();
      await condition(() => this.decisions.idle);
      return result;
    };
    const done = await Promise.race([
      finish().then((result) => ({ result })),
      condition(() => this.renewable),
      this.decisions.serve(() => this.renewable),
    ]);
    if (done) return done.result;
    const { memo, typedSearchAttributes } = workflowInfo();
    const handover = { ...this.display.handover(), ...this.decisions.handover(), stop: this.stop };
    return makeContinueAsNewFunc({ memo, typedSearchAttributes })(nextInput(handover));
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

  /** Repeats an attempt, after a timer or a person's answer, until its report is something else. */
  async outwait<Final extends Report>(
    key: string,
    firstLabel: string,
    attempt: (label: string) => Promise<Final>,
  ): Promise<Exclude<Final, Delay | Question>> {
    for (let label = firstLabel; ; ) {
      const rechecks = this.rechecks;
      const report = await attempt(label);
      label = report.label ?? label;
      this.note(key, report);
      if (!mustWait(report)) {
        this.display.unpark(key);
        return report as Exclude<Final, Delay | Question>;
      }
      await this.wait(key, label, report, rechecks);
    }
  }

  /** Sees a call through to its result. Temporal refuses an activity ID that is in use, so callers share one. */
  finishCall(call: CallRef): Promise<CallReport> {
    const { key } = call;
    const moving = { ...call };
    const finishing =
      this.calls.get(key) ??
      this.outwait(key, call.label, (summary) => this.dispatch(moving, summary))
        .then((report) => ('next' in report && report.next && isFormat2() ? this.finishCall(report.next) : report))
        .finally(() => this.calls.delete(key));
    this.calls.set(key, finishing);
    return finishing;
  }

  /** Ends every wait, so that each call looks at its rows again. */
  recheck(): void {
    this.rechecks++;
  }

  private note(key: string, { effect, approved, mayFlag }: Report): void {
    if (effect) this.display.noteEffect(effect);
    if (mayFlag) this.display.mayFlag = true;
    this.display.noteApproved(key, approved);
  }

  /** Tries the queue that the call was last seen to have. If no worker takes it there, the loop's workers are asked. */
  private async dispatch(call: CallRef, summary: string): Promise<CallReport> {
    const { key, step, tool } = call;
    const input = { taskId: this.taskId, step, key };
    const naming = { activityId: `${tool}:${key}`, summary, ...(this.display.isInDoubt(key) && { priority: URGENT }) };
    if (!isFormat2()) return this.execute('runTool', input, { ...naming, taskQueue: call.queue });

    for (let patienceMs = QUEUE_PATIENCE_MS, movedBefore = false; ; ) {
      const placing = call.queue && { taskQueue: call.queue, scheduleToStartTimeout: patienceMs };
      const report: CallReport | undefined = await this.execute(
        'runTool',
        { ...input, failOnTrouble: true },
        { ...naming, ...placing },
      )
        .catch(reportInFailure)
        .catch((error: unknown) => (placing ? unlessUnclaimed(error) : Promise.reject(error)));
      if (!report) {
        [call.queue, movedBefore] = [undefined, false];
        patienceMs = Math.min(2 * patienceMs, MAX_QUEUE_PATIENCE_MS);
        continue;
      }
      if (!('queue' in report)) return report;
      call.queue = report.queue === workflowInfo().taskQueue ? undefined : report.queue;
      this.note(key, report);
      if (report.worker) this.display.park(key, parkingOf(summary, { ...report, retryAfterMs: patienceMs }));
      // Two versions of a config can each send it to the other's queue.
      if (movedBefore) await sleep(report.retryAfterMs);
      movedBefore = true;
    }
  }

  // `rechecks` dates from before the activity, so a change that raced with it is not slept through.
  private async wait(key: string, label: string, report: (Delay | Question) & Report, rechecks: number): Promise<void> {
    const ids = [
      'request' in report ? report.request.id : '',
      report.approved && isFormat2() ? report.approved.id : '',
    ];
    const timeoutMs = 'request' in report ? report.recheckAfterMs : report.retryAfterMs;
    const over = (): boolean => this.rechecks !== rechecks || ids.some((id) => this.decided.has(id));
    if (!over()) {
      const parked = parkingOf(label, report);
      this.display.park(key, parked);
      // In the UI's timeline, a green activity and then a bare timer would pass for a payment that was made.
      const { what, hold } = parked.wait;
      const summary = summaryText(`${hold ? `HELD (${hold})` : `waiting (${what})`}: ${label}`);
      await (timeoutMs === undefined ? condition(over) : condition(over, Math.max(timeoutMs, 1), { summary }));
    }
    for (const id of ids) this.decided.delete(id);
  }

  // Waits need no care: the next run finds each of them in the rows.
  private get renewable(): boolean {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    const long = historyLength > EVENTS_PER_RUN || continueAsNewSuggested;
    return long && this.display.admitted && this.activitiesRunning === 0 && this.decisions.portable;
  }
}
