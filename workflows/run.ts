import { condition, defineSignal, makeContinueAsNewFunc, setHandler, workflowInfo } from '@temporalio/workflow';
import {
  type Activities,
  type CallRef,
  type CallReport,
  type Delay,
  type Handover,
  type Parked,
  type Question,
  RECHECK_SIGNAL,
  type TurnReport,
} from '../protocol/messages.js';
import type { Stop } from '../protocol/task.js';
import { execute, type Input, type Naming, type Output } from './activities.js';
import { Board } from './board.js';
import { Mailbox } from './mailbox.js';
import { mustWait } from './router.js';

// A cold worker must replay a run within one workflow task's timeout, on a busy machine too.
const EVENTS_PER_RUN = 1000;

function parkingOf(label: string, report: Delay | Question): Parked {
  if ('request' in report) {
    const { request } = report;
    const lastError = request.kind === 'unknown_outcome' || request.kind === 'auth_error' ? request.detail : undefined;
    return { request, wait: { what: request.kind, label, since: request.openedAt, requestId: request.id, lastError } };
  }
  const nextAttempt = new Date(Date.now() + report.retryAfterMs).toISOString();
  return {
    wait: { what: report.status, label, since: new Date().toISOString(), nextAttempt, lastError: report.detail },
  };
}

/** One run of a workflow: its activities, its waits, and the moment at which it continues as new. */
export class Run {
  readonly board: Board;
  stop: Stop | undefined;
  private readonly mailbox: Mailbox;
  private readonly settling = new Map<string, Promise<CallReport>>();
  private readonly decided = new Set<string>();
  private rechecks = 0;
  private activitiesRunning = 0;

  constructor(
    readonly taskId: string,
    handover?: Handover,
  ) {
    this.stop = handover?.stop;
    this.board = new Board(taskId, handover);
    this.mailbox = new Mailbox(
      taskId,
      ({ id, signatures, closed }) => {
        if (closed) this.decided.add(id);
        this.board.noteSignatures(id, signatures, closed);
      },
      handover,
    );
    setHandler(defineSignal(RECHECK_SIGNAL), () => this.recheck());
  }

  /** Does the work while serving the mailbox. If history grows long first, continues as new with `nextInput`. */
  async host<Result>(work: () => Promise<Result>, nextInput: (handover: Handover) => unknown): Promise<Result> {
    const finish = async (): Promise<Result> => {
      const result = await work();
      await condition(() => this.mailbox.idle);
      return result;
    };
    const done = await Promise.race([
      finish().then((result) => ({ result })),
      condition(() => this.renewable),
      this.mailbox.serve(() => this.renewable),
    ]);
    if (done) return done.result;
    const { memo, typedSearchAttributes } = workflowInfo();
    const handover = { ...this.board.handover(), ...this.mailbox.handover(), stop: this.stop };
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
  async persist<Report extends CallReport | TurnReport>(
    key: string,
    firstLabel: string,
    attempt: (label: string) => Promise<Report>,
  ): Promise<Exclude<Report, Delay | Question>> {
    for (let label = firstLabel; ; ) {
      const rechecks = this.rechecks;
      const report = await attempt(label);
      const about: Pick<CallReport, 'label' | 'effect' | 'status'> | TurnReport = report;
      if ('label' in about && about.label) label = about.label;
      if ('effect' in about && about.effect) this.board.noteEffect(about.effect);
      if (!mustWait(report)) {
        this.board.unpark(key);
        return report as Exclude<Report, Delay | Question>;
      }
      await this.wait(key, label, report, rechecks);
    }
  }

  /** Sees a call through to its result. Temporal refuses an activity ID that is in use, so callers share one. */
  settle({ key, step, tool, label, queue }: CallRef): Promise<CallReport> {
    const attempt = (summary: string): Promise<CallReport> =>
      this.execute(
        'runTool',
        { taskId: this.taskId, step, key },
        { activityId: `${tool}:${key}`, summary, taskQueue: queue },
      );
    const settling =
      this.settling.get(key) ?? this.persist(key, label, attempt).finally(() => this.settling.delete(key));
    this.settling.set(key, settling);
    return settling;
  }

  /** Ends every wait, so that each call looks at its rows again. */
  recheck(): void {
    this.rechecks++;
  }

  // `rechecks` dates from before the activity, so a change that raced with it is not slept through.
  private async wait(key: string, label: string, report: Delay | Question, rechecks: number): Promise<void> {
    const requestId = 'request' in report ? report.request.id : '';
    const timeoutMs = 'request' in report ? report.recheckAfterMs : report.retryAfterMs;
    const over = (): boolean => this.rechecks !== rechecks || this.decided.has(requestId);
    if (!over()) {
      this.board.park(key, parkingOf(label, report));
      await (timeoutMs === undefined ? condition(over) : condition(over, Math.max(timeoutMs, 1)));
    }
    this.decided.delete(requestId);
  }

  // Waits need no care: the next run finds each of them in the rows.
  private get renewable(): boolean {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    const long = historyLength > EVENTS_PER_RUN || continueAsNewSuggested;
    return long && this.board.admitted && this.activitiesRunning === 0 && this.mailbox.portable;
  }
}
