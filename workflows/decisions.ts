import { ActivityFailure, condition, defineQuery, defineSignal, setHandler } from '@temporalio/workflow';
import { limits } from '../protocol/limits.js';
import { DECISION_SIGNAL, type Handover, type Judgement, RECEIPT_QUERY } from '../protocol/messages.js';
import { type Receipt, receiptIdOf } from '../protocol/request.js';
import { excerpt } from '../protocol/text.js';
import { URGENT } from '../protocol/workflow-options.js';
import { execute, isFormat2, QUEUE_PATIENCE_MS } from './activities.js';

// A flood is judged in few activities, each well inside Temporal's payload limit.
const BATCH_SIZE = 1000;
const BATCH_CHARS = 400_000;
const RECEIPTS_KEPT = 2000;
const RECEIPTS_HANDED_OVER = 100;

/** Anyone can send anything. It is still judged, so that it is recorded, but only a bounded part travels on. */
function bounded(signal: unknown): string {
  const plausible = typeof signal === 'string' && signal.length <= limits.decisionBytes && /^[\w.-]*$/.test(signal);
  return plausible ? signal : excerpt(JSON.stringify(signal) ?? '', 200);
}

/** Takes decisions as they come, has an activity judge them, and keeps the receipts for their senders. */
export class Decisions {
  private readonly unread: string[];
  private readonly receipts: Map<string, Receipt>;
  private judging = false;

  constructor(
    private readonly taskId: string,
    private readonly onChange: (change: Judgement['changed'][number]) => void,
    handover?: Handover,
  ) {
    this.unread = (handover?.unread ?? []).map(bounded);
    this.receipts = new Map(handover?.receipts);
    setHandler(defineSignal<[unknown]>(DECISION_SIGNAL), (signal) => void this.unread.push(bounded(signal)));
    setHandler(defineQuery<Receipt | undefined, [string]>(RECEIPT_QUERY), (id) => this.receipts.get(id));
  }

  get idle(): boolean {
    return !this.judging && this.unread.length === 0;
  }

  /** Whether all that it holds could be handed to a new run now. */
  get portable(): boolean {
    return !this.judging && this.nextBatchSize() === this.unread.length;
  }

  /** Runs for as long as the workflow does. */
  async serve(paused: () => boolean): Promise<never> {
    for (;;) {
      await condition(() => this.unread.length > 0 && !paused());
      this.judging = true;
      await this.judge(this.unread.splice(0, this.nextBatchSize()));
      this.judging = false;
    }
  }

  handover(): Pick<Handover, 'unread' | 'receipts'> {
    // Kept apart, so that a flood of refusals cannot take an approver's receipt before they have read it.
    const latest = (counted: boolean): Handover['receipts'] =>
      [...this.receipts].filter(([, receipt]) => receipt.counted === counted).slice(-RECEIPTS_HANDED_OVER);
    return { unread: this.unread, receipts: [...latest(false), ...latest(true)] };
  }

  private nextBatchSize(): number {
    let chars = 0;
    const over = this.unread.findIndex((decision, index) => {
      chars += decision.length;
      return index === BATCH_SIZE || chars > BATCH_CHARS;
    });
    return over < 0 ? this.unread.length : over;
  }

  private async judge(decisions: string[], taskQueue?: string): Promise<void> {
    const summary = decisions.length === 1 ? 'verify a signature' : `verify ${decisions.length} signatures`;
    const placing = taskQueue && { taskQueue, scheduleToStartTimeout: QUEUE_PATIENCE_MS };
    const input = { taskId: this.taskId, decisions };
    // Not a local activity: a slow one beside other activities has left a history that could not be replayed.
    const judging = execute('judgeDecisions', input, { summary, priority: URGENT, ...placing });
    // Someone who fails this activity by hand loses these decisions, and their senders hear that none was judged.
    const {
      receipts = [],
      changed = [],
      elsewhere = [],
    }: Partial<Judgement> = await judging.catch((error: unknown) =>
      error instanceof ActivityFailure ? {} : Promise.reject(error),
    );
    const moved = elsewhere.length > 0 && !taskQueue && isFormat2() ? elsewhere : [];
    for (const { index, queue } of moved) await this.judge(decisions.slice(index, index + 1), queue);
    for (const [index, receipt] of receipts.entries()) {
      const id = receiptIdOf(decisions[index] ?? '');
      if (!this.receipts.has(id) || !moved.some((each) => each.index === index)) this.receipts.set(id, receipt);
    }
    for (const [id, { counted }] of this.receipts) {
      if (this.receipts.size <= RECEIPTS_KEPT) break;
      if (!counted) this.receipts.delete(id);
    }
    for (const change of changed) this.onChange(change);
  }
}
