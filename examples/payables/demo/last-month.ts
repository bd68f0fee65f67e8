// The demo's ledger starts empty, and would know none of a vendor's accounts. So one vendor is first paid at its old one.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'countersign';
import type config from '../countersign.config.js';
import { MOVED_VENDOR, OLD_ACCOUNT, type Records } from '../sandbox/records.js';
import { GOAL } from '../tools/split-mailbox.js';
import { row, say } from './terminal.js';

export async function payLastMonth(
  records: Records,
  client: Client<typeof config>,
  token: string,
  key: string,
): Promise<void> {
  const vendor = records.vendors.find(({ name }) => name === MOVED_VENDOR);
  if (!vendor) return;
  const { account } = vendor;
  const sum = { amount: '700.00', currency: 'EUR' };
  const input = { number: 'LAST-MONTH', vendor: vendor.name, purchaseOrder: 'PO-LAST-MONTH', memo: '', ...sum };
  records['purchase-orders'].push({ id: input.purchaseOrder, vendorId: vendor.id, ...sum });
  records['goods-receipts'].push({ purchaseOrder: input.purchaseOrder, ...sum });

  vendor.account = OLD_ACCOUNT;
  let task = await client.start({ agent: 'payables', goal: GOAL, input, token, batch: 'last-month' });
  for (; task.status === 'running' || task.status === 'waiting'; task = await client.status(task)) {
    for (const request of await client.pending({ batch: 'last-month' })) {
      if (request.kind === 'approval') await client.decide({ request, key, verdict: 'approve' });
      else await client.cancel(task);
    }
    await sleep(100);
  }
  vendor.account = account;
  if (task.effects.some(({ amount, status }) => amount && status === 'applied'))
    say('earlier', row(input, `paid at ${OLD_ACCOUNT}`));
}
