// How the tools reach the bank and the ERP. The tenant in each URL is the verified one: no argument can change it.
import type { HandlerContext } from 'countersign';
import type { PaymentOrder, Transfer } from './bank.js';
import type { Fields, Records } from './records.js';

type Context = HandlerContext<unknown>;

export const erp = {
  find: <Name extends string>(ctx: Context, collection: Name, query: Fields): Promise<Records[Name]> =>
    send(ctx, 'erp', `${collection}?${new URLSearchParams(query)}`),
  add: (ctx: Context, collection: string, document: Fields): Promise<Fields> => send(ctx, 'erp', collection, document),
};

export const bank = {
  transfer: (ctx: Context, order: PaymentOrder): Promise<Transfer> =>
    send(ctx, 'bank', 'transfers', { ...order, endToEndId: ctx.reference }),
  find: (ctx: Context, endToEndId: string): Promise<Transfer> =>
    send(ctx, 'bank', `transfers?${new URLSearchParams({ endToEndId })}`),
};

async function send<Body>(ctx: Context, system: string, path: string, body?: object): Promise<Body> {
  const url = `${process.env.SANDBOX_URL}/${system}/${encodeURIComponent(ctx.identity.tenant)}/${path}`;
  const response = await fetch(url, {
    signal: ctx.signal,
    ...(body && { method: 'POST', headers: { 'idempotency-key': ctx.idempotencyKey }, body: JSON.stringify(body) }),
  });
  if (!response.ok) throw new Error(`The ${system} answered ${response.status} ${response.statusText}.`);
  return (await response.json()) as Body;
}
