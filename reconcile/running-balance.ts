// The balance that a table shows beside its rows.
import { type Flaw, signedText } from './statement.js';

/** A booked row, in minor units with credits positive. */
interface Step {
  line: number;
  moved: bigint;
  /** The fee from a column of its own. Some banks include the fee in `moved` too, and some do not. */
  fee: bigint;
  /** The balance after the row. */
  balance: bigint | undefined;
}

type Break = { line: number; stated: bigint; due: bigint };

/** A bank may give the balance only on a day's last row, or repeat that on all the rows of the day. */
function breaksIn(steps: Step[], movedBy: (step: Step) => bigint): Break[] {
  const breaks: Break[] = [];
  let due: bigint | undefined;
  for (const [at, step] of steps.entries()) {
    if (due !== undefined) due += movedBy(step);
    const { line, balance } = step;
    if (balance === undefined || balance === steps[at + 1]?.balance) continue;
    if (due !== undefined && due !== balance) breaks.push({ line, stated: balance, due });
    due = balance;
  }
  return breaks;
}

/** In whatever order the rows are sorted, each but the first starts from the balance that another has left. */
function formChain(steps: Step[], movedBy: (step: Step) => bigint): boolean {
  const surplus = new Map<bigint, number>();
  const count = (balance: bigint, by: number) => surplus.set(balance, (surplus.get(balance) ?? 0) + by);
  for (const step of steps) {
    if (step.balance === undefined) return false;
    count(step.balance, 1);
    count(step.balance - movedBy(step), -1);
  }
  return [...surplus.values()].reduce((sum, each) => sum + Math.abs(each), 0) <= 2;
}

/** Undefined if there are too few balances to check. The rows may run from old to new, or from new to old. */
export function runningBalanceFlaws(steps: Step[], currency: string): Flaw[] | undefined {
  if (new Set(steps.flatMap(({ balance }) => balance ?? [])).size < 2) return undefined;
  let fewest: Break[] | undefined;
  for (const movedBy of [({ moved }: Step) => moved, ({ moved, fee }: Step) => moved - fee]) {
    for (const ordered of [steps, steps.toReversed()]) {
      const breaks = breaksIn(ordered, movedBy);
      if (breaks.length === 0) return [];
      if (!fewest || breaks.length < fewest.length) fewest = breaks;
    }
    if (formChain(steps, movedBy)) return [];
  }
  const [first, ...more] = fewest ?? [];
  if (!first) return [];
  const stated = signedText(first.stated, currency);
  const due = signedText(first.due, currency);
  const others = more.length > 0 ? ` The balance breaks ${more.length} more times.` : '';
  return [{ line: first.line, detail: `The balance is ${stated}, and the rows lead to ${due}.${others}` }];
}
