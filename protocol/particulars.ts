import type { z } from 'zod';
import type { Money } from './money.js';
import { normalName } from './names.js';
import type * as shapes from './shapes.js';

export type Keyed = z.output<typeof shapes.keyed>;
export type Payee = z.output<typeof shapes.payee>;

/** What a mutating call pays for, how much, and to whom. */
export interface Particulars extends Keyed, Payee {
  amount: Money | null;
}

/** A row has null where JSON leaves a field out. */
export type AsRow<Shape> = { [Field in keyof Shape]: Shape[Field] | (undefined extends Shape[Field] ? null : never) };

export function keysOf({ businessKey, businessKeys }: AsRow<Keyed>): string[] {
  return businessKeys ?? (businessKey === null ? [] : [businessKey]);
}

export function keyedBy(keys: string[]): Keyed {
  return { businessKey: keys[0] ?? null, ...(keys.length > 1 && { businessKeys: keys }) };
}

export function particularsOf(row: AsRow<Particulars>): Particulars {
  const { amount, payee, payeeId, account } = row;
  return { ...keyedBy(keysOf(row)), amount, payee, ...(payeeId && { payeeId }), ...(account && { account }) };
}

/** A payee is known by its ID, and by its name where either side has none. */
export function samePayee(a: AsRow<Payee>, b: AsRow<Payee>): boolean {
  if (a.payeeId && b.payeeId) return a.payeeId === b.payeeId;
  return normalName(a.payee ?? '') === normalName(b.payee ?? '');
}
