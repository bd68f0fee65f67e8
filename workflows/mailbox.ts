import { ActivityFailure, condition, defineQuery, defineSignal, setHandler, sleep } from '@temporalio/workflow';
import { hashOf } from '../protocol/hash.js';
import { limits } from '../protocol/limits.js';
import { DECISION_SIGNAL, type Handover, type Judgement, RECEIPT_QUERY } from '../protocol/messages.js';
import type { Receipt } from '../protocol/request.js';
import { excerpt } from '../protocol/text.js';
import { execute } from './activities.js';

const BATCH_SIZE = 50;
const RECEIPTS_KEPT = 200;

/** Takes decisions as they come, has an activity judge them, and keeps the receipts for their senders. */
export class Mailbox {
  private readonly unread: string[] = [];
  private readonly receipts: Map<string, Receipt>;
  private judging = false;

  constructor(
    private readonly taskId: string,
    private readonly onChange: (change: Judgement['changed'][number]) => void,
    handover?: Handover,
  ) {
    this.receipts = new Map(handover?.receipts);
    setHandler(defineSignal<[unknown]>(DECISION_SIGNAL), (decision) => {
      // Anyone can send anything. It is still judged, so that it is recorded, but only a bounded part travels on.
      const plausible =
        typeof decision === 'string' && decision.length <= limits.decisionBytes && /^[\w.-]*$/.test(decision);
      this.unread.push(plausible ? decision : excerpt(JSON.stringify(decision) ?? '', 200));
    });
    setHandler(defineQuery<Receipt | undefined, [string]>(RECEIPT_QUERY), (hash) => this.receipts.get(hash));
  }

  get idle(): boolean {
    return !this.judging && this.unread.length === 0;
  }

  /** Runs for as long as the workflow does. */
  async serve(): Promise<never> {
    for (;;) {
      await condition(() => this.unread.length > 0);
      this.judging = true;
      const anyCounted = await this.judge(this.unread.splice(0, BATCH_SIZE));
      this.judging = false;
      // Lets a flood of bad signals gather into batches, so that each does not cost an activity.
      if (!anyCounted && this.unread.length > 0 && this.unread.length < BATCH_SIZE) await sleep('250ms');
    }
  }

  handover(): Handover['receipts'] {
    return [...this.receipts];
  }

  private async judge(decisions: string[]): Promise<boolean> {
    const summary = decisions.length === 1 ? 'verify a signature' : `verify ${decisions.length} signatures`;
    const judgement: Partial<Judgement> = await execute(
      'judgeDecisions',
      { taskId: this.taskId, decisions },
      { summary },
    ).catch((error: unknown) => {
      if (error instanceof ActivityFailure) return {};
      throw error;
    });
    const { receipts = [], changed = [] } = judgement;
    for (const [index, receipt] of receipts.entries()) this.keep(hashOf(decisions[index]), receipt);
    for (const change of changed) this.onChange(change);
    return changed.length > 0;
  }

  private keep(hash: string, receipt: Receipt): void {
    this.receipts.set(hash, receipt);
    if (this.receipts.size <= RECEIPTS_KEPT) return;
    // Refusals go first, so that a flood cannot take an approver's receipt before they have read it.
    const kept = [...this.receipts].slice(0, -1);
    const [oldest] = kept.find(([, { counted }]) => !counted) ?? kept[0] ?? [];
    if (oldest) this.receipts.delete(oldest);
  }
}
