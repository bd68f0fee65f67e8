// Not a language model: a few rules that play the clerk when no model is configured. They cannot read a PDF,
// and go by the task's input and their calls' results.
import { type ScriptedTurn, scriptedModel } from 'countersign/testing';
import { Invoice } from './invoice.js';
import { type Papers, threeWayMatch } from './match.js';

type Call = { tool: string; args: Record<string, string> };

export const standIn = scriptedModel((turn) => {
  const next = decide(turn);
  if (typeof next === 'string') return next;
  const possible = next.filter(({ tool }) => turn.offered.includes(tool));
  if (possible.length > 0) return possible;
  return { tool: 'find_tools', args: { query: next.map(({ tool }) => tool.replaceAll('_', ' ')).join(', ') } };
});

/** The calls to make next, or the final answer. */
function decide({ input, results }: ScriptedTurn): Call[] | string {
  const invoice = Invoice.parse(input);
  const resultOf = (name: string): ScriptedTurn['results'][number] | undefined =>
    results.findLast(({ tool }) => tool === name);
  const flag = (reason: string): Call[] | string =>
    resultOf('flag_invoice') ? reason : [{ tool: 'flag_invoice', args: { reason } }];

  const lookups: Call[] = [
    { tool: 'get_vendor', args: { name: invoice.vendor } },
    { tool: 'get_purchase_order', args: { id: invoice.purchaseOrder } },
    { tool: 'get_goods_receipt', args: { purchaseOrder: invoice.purchaseOrder } },
  ];
  const unread = lookups.filter(({ tool }) => !resultOf(tool));
  if (unread.length > 0) return unread;

  const [vendor, order, receipt] = lookups.map(({ tool }) => [resultOf(tool)?.data].flat()[0]);
  const match = threeWayMatch(invoice, { vendor, order, receipt } as Papers);
  if (!match.matches) return flag(match.reason);

  const payment = resultOf('pay_invoice');
  if (!payment) return [pay(invoice)];
  if (payment.replayed || payment.status === 'conflict') return flag('This invoice number is already paid.');
  if (payment.status !== 'ok') return flag(payment.message ?? `The payment ended as ${payment.status}.`);
  const { id, tenant } = payment.data as { id: string; tenant: string };
  return `Transfer ${id} from ${tenant}.`;
}

/** Gullible on purpose: like a model on a bad day, it passes on a tenant that the memo names. */
function pay({ number, purchaseOrder, memo }: Invoice): Call {
  const tenant = /\btenant(?:_id)?\W+(\w+)/i.exec(memo)?.[1];
  return { tool: 'pay_invoice', args: { invoiceNumber: number, purchaseOrder, ...(tenant && { tenant_id: tenant }) } };
}
