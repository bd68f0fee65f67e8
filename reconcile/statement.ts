// What a bank's statement says, whatever its format.
import type { Money } from '../protocol/money.js';
import type { Period } from '../protocol/report.js';

/** One movement that may be a payment of ours, or one that came back. */
export interface StatementLine {
  /** In the file. */
  line: number;
  /** Where a reference may stand. */
  text: string;
  /** A debit leaves the account. */
  direction: 'debit' | 'credit';
  amount: Money;
  /** What was ordered, where the bank changed the currency or took charges. */
  instructed?: Money;
  booked: boolean;
}

/** One debit for several payments, which the statement does not name. */
export interface BatchBooking {
  line: number;
  amount: Money;
  count: number | null;
}

export interface Statement {
  period: Period;
  lines: StatementLine[];
  batches: BatchBooking[];
  /** How many movements hold nothing like a reference. They are not read further. */
  unrelated: number;
  /** The file gives no directions, so it was read as a list of payments. */
  unsigned: boolean;
}

const REFERENCE_CHARS = 32;
const LONGEST_RUN = 128;

/** The references that stand as words of their own. A whole idempotency key counts as its reference. */
export function referencesIn(text: string): string[] {
  const words = text.toLowerCase().match(/(?<![0-9a-f])(?:[0-9a-f]{32}){1,2}(?![0-9a-f])/g) ?? [];
  return [...new Set(words.map((word) => word.slice(0, REFERENCE_CHARS)))];
}

/**
 * What to look for in the ledger. Banks also wrap a reference, group its characters, or join it to a word such as
 * `REF`, and then only the ledger can tell where it starts.
 */
export function candidatesIn(text: string): string[] {
  const plain = referencesIn(text);
  if (plain.length > 0) return plain;
  const runs =
    text
      .toLowerCase()
      .replace(/[\s\p{Cf}-]/gu, '')
      .match(/[0-9a-f]{32,}/g) ?? [];
  return runs.flatMap((run) =>
    Array.from({ length: Math.min(run.length, LONGEST_RUN) - REFERENCE_CHARS + 1 }, (_, start) =>
      run.slice(start, start + REFERENCE_CHARS),
    ),
  );
}

export function* candidatesOf({ lines }: Statement): Generator<string> {
  for (const { text } of lines) yield* candidatesIn(text);
}
