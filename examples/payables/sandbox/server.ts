// A bank and an ERP behind one HTTP server, in memory. They know nothing of Countersign.
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { Bank, type Instruction } from './bank.js';
import { type Fields, OLD_ACCOUNT, type Records } from './records.js';

interface Sandbox {
  url: string;
  bank: Bank;
  stop(): void;
}

type Reply = [status: number, body: unknown];

export async function startSandbox(
  tenants: Record<string, Records>,
  announce: (news: string) => void = () => {},
): Promise<Sandbox> {
  const bank = new Bank();
  let faulted = false;

  function pay(tenant: string, idempotencyKey: string, order: Instruction): Reply {
    const { transfer, isNew } = bank.accept(tenant, idempotencyKey, order);
    if (!isNew) {
      announce(`${order.reference} came again with the same key, so no second transfer`);
      return [200, transfer];
    }
    if (faulted || order.account === OLD_ACCOUNT) return [201, transfer];
    // The fault: the run's first transfer goes through, and its sender is not told.
    faulted = true;
    announce(`${order.reference} was accepted, but the answer was 504 Gateway Timeout`);
    return [504, { error: 'Gateway Timeout' }];
  }

  async function route(request: IncomingMessage): Promise<Reply> {
    const { pathname, searchParams } = new URL(request.url ?? '/', 'http://sandbox');
    const [, system, tenant = '', collection = ''] = pathname.split('/').map(decodeURIComponent);
    const records = Object.hasOwn(tenants, tenant) ? tenants[tenant] : undefined;
    if (!records) return [404, { error: 'No such tenant' }];

    if (request.method === 'GET' && system === 'erp') return [200, search(records[collection] ?? [], searchParams)];
    if (request.method === 'GET') {
      const transfer = bank.find(tenant, searchParams.get('endToEndId'));
      return transfer ? [200, transfer] : [404, { error: 'No such transfer' }];
    }
    const key = request.headers['idempotency-key'];
    if (request.method !== 'POST' || typeof key !== 'string') return [400, { error: 'POST with an Idempotency-Key' }];
    const body = await json(request);
    if (system === 'bank') return pay(tenant, key, body as Instruction);
    return add(records, collection, { ...(body as Fields), idempotencyKey: key });
  }

  const server = createServer(async (request, response) => {
    const [status, body] = await route(request).catch((error): Reply => [400, { error: String(error) }]);
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    bank,
    stop: () => server.close().closeAllConnections(),
  };
}

function search(records: Fields[], query: URLSearchParams): Fields[] {
  const wanted = [...query];
  return records.filter((record) => wanted.every(([name, text]) => record[name]?.toLowerCase() === text.toLowerCase()));
}

function add(records: Records, collection: string, document: Fields): Reply {
  const existing = records[collection] ?? [];
  const earlier = existing.find(({ idempotencyKey }) => idempotencyKey === document.idempotencyKey);
  if (earlier) return [200, earlier];
  const added = { ...document, id: `${collection}-${existing.length + 1}` };
  records[collection] = [...existing, added];
  return [201, added];
}
