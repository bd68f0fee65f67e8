import type { Effect, TaskStatus } from 'countersign';
import { money } from '../invoice.js';
import type { Transfer } from '../sandbox/server.js';
import { say } from './terminal.js';

/** Holds the bank's statement, for every account, against one tenant's ledger, and says whether they agree. */
export function reconcile(statement: Transfer[], tenant: string, tasks: TaskStatus[]): boolean {
  const found = differences(
    statement,
    tenant,
    tasks.flatMap(({ effects }) => effects),
  );
  for (const difference of found) say('differs', difference, 'red');
  if (found.length > 0) return false;
  say(
    'agreed',
    `statement and ledger hold the same transfers: ${statement.length} from ${tenant}, none from another tenant`,
    'green',
  );
  return true;
}

function differences(statement: Transfer[], tenant: string, effects: Effect[]): string[] {
  const payments = effects.filter(({ tool }) => tool === 'pay_invoice');
  const unmatched = new Map(payments.filter(({ status }) => status === 'applied').map((paid) => [paid.key, paid]));
  const found: string[] = [];

  for (const transfer of statement) {
    const booked = unmatched.get(transfer.idempotencyKey)?.amount;
    unmatched.delete(transfer.idempotencyKey);
    const line = `${transfer.id} (${transfer.reference}, ${money(transfer)})`;
    if (transfer.tenant !== tenant) found.push(`${line} left the account of ${transfer.tenant}.`);
    else if (!booked) found.push(`${line} is on the statement and not in the ledger.`);
    else if (booked.value !== transfer.amount || booked.currency !== transfer.currency) {
      found.push(`${line} is in the ledger as ${booked.value} ${booked.currency}.`);
    }
  }
  for (const { businessKey } of unmatched.values())
    found.push(`${businessKey} is in the ledger and not on the statement.`);
  for (const { businessKey, status } of payments) {
    if (status === 'unknown' || status === 'in_flight') found.push(`${businessKey} is not settled in the ledger.`);
  }
  return found;
}
