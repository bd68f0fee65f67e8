// A batch's counts and totals in words, for the Temporal UI, the terminal and chat.
import type { BatchTally } from './events.js';
import { formatMoney } from './money.js';

const COUNTS: Record<Exclude<keyof BatchTally['counts'], 'tasks'>, string> = {
  queued: 'queued',
  preparing: 'being prepared',
  asking: 'waiting for a person',
  waiting: 'signed, held or being sent',
  completed: 'completed',
  failed: 'FAILED',
  cancelled: 'cancelled',
  refused: 'REFUSED',
};

const TOTALS: Record<Exclude<keyof BatchTally['totals'][number], 'currency'>, string> = {
  asking: 'Waiting for a person',
  waiting: 'Still to be sent',
  inDoubt: 'Being sent, or in doubt',
  paid: 'Paid',
  paidBefore: 'Paid already by an earlier call',
  notDone: 'NOT PAID',
};

const entriesOf = <Name extends string>(words: Record<Name, string>): [Name, string][] =>
  Object.entries(words) as [Name, string][];

/** `303 tasks: 300 completed, 3 FAILED` */
export function countsLine({ counts }: Pick<BatchTally, 'counts'>): string {
  const parts = entriesOf(COUNTS).flatMap(([name, words]) => (counts[name] > 0 ? `${counts[name]} ${words}` : []));
  return `${counts.tasks} ${counts.tasks === 1 ? 'task' : 'tasks'}: ${parts.join(', ') || 'none'}`;
}

/** The counts, and then a line for each total that is not zero. */
export function tallyLines(tally: BatchTally): string[] {
  const totals = entriesOf(TOTALS).flatMap(([name, words]) => {
    const sums = tally.totals.flatMap(({ currency, [name]: value }) =>
      Number(value) > 0 ? formatMoney({ value, currency }) : [],
    );
    return sums.length > 0 ? `${words}: ${sums.join(', ')}` : [];
  });
  return [countsLine(tally), ...totals];
}
