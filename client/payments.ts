import { limits } from '../protocol/limits.js';
import type { Account, Payment, Period } from '../protocol/report.js';
import type { Service } from '../service/local.js';
import type { Output } from '../service/table.js';

const dateOf = (time: string | null): Date | null => (time === null ? null : new Date(time));

const withDates = (payment: Output<'findPayments'>['payments'][number]): Payment => ({
  ...payment,
  sentAt: new Date(payment.sentAt),
  settledAt: dateOf(payment.settledAt),
  releasedAt: dateOf(payment.releasedAt),
  rivals: payment.rivals.map((rival) => ({ ...rival, sentAt: new Date(rival.sentAt) })),
});

/**
 * Reads the payments that went out or came back in the period (`expected`), and those that a statement may name
 * (`mentioned`). Given the expected ones, `mentions` says how the references to look up start. Only `tenant` narrows
 * that second search, since a line that names a payment belongs to it, whatever its tool.
 */
export async function readPayments(
  service: Service,
  { since, until, tenant, tool, currency }: Period & Account,
  mentions: (expected: Payment[]) => Iterable<string>,
): Promise<{ expected: Payment[]; mentioned: Payment[] }> {
  const found = new Map<string, Payment>();
  async function load(all: string[]): Promise<void> {
    for (let from = 0; from < all.length; from += limits.referencesPerPost) {
      const { payments } = await service.call('findPayments', {
        tenant,
        starts: all.slice(from, from + limits.referencesPerPost),
      });
      for (const payment of payments) if (!found.has(payment.key)) found.set(payment.key, withDates(payment));
    }
  }
  const period = { since: since?.toISOString(), until: until?.toISOString() };
  const { keys } = await service.call('listPaymentKeys', { ...period, tenant, tool, currency });
  await load(keys);
  const expected = keys.flatMap((key) => found.get(key) ?? []);
  await load([...mentions(expected)]);
  return { expected, mentioned: [...found.values()] };
}
