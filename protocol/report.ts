// What the ledger tells those who close a month.

import type { Money } from './money.js';
import type { LedgerState, Settlement } from './task.js';

/** From `since` up to, and not including, `until`. */
export interface Period {
  since?: Date;
  until?: Date;
}

/** Which effects an account pays. */
export interface Account {
  tenant?: string;
  tool?: string[];
  currency?: string;
}

/** An effect, as far as a statement can bear it out. */
export interface Payment {
  key: string;
  reference: string;
  taskId: string;
  batch: string | null;
  businessKey: string | null;
  /** Set only where the payment has several business keys. */
  businessKeys?: string[] | null;
  payee: string | null;
  /** The payee's account. */
  account: string | null;
  amount: Money | null;
  state: LedgerState;
  settlement: Settlement | null;
  sentAt: Date;
  settledAt: Date | null;
  /** When the ledger learnt that it was returned or undone. */
  releasedAt: Date | null;
  /** The reference of the effect that it undoes. */
  undoes: string | null;
  rivals: Rival[];
}

/** Another effect that has one of a payment's business keys. */
export interface Rival extends Pick<Payment, 'reference' | 'state' | 'sentAt'> {
  businessKey: string;
}

/** `from 2026-03-01T00:00:00.000Z, before 2026-04-01T00:00:00.000Z` */
export function describePeriod({ since, until }: Period): string {
  const ends = [since && `from ${since.toISOString()}`, until && `before ${until.toISOString()}`];
  return ends.filter(Boolean).join(', ') || 'all time';
}
