import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { checkRecovery } from 'countersign/testing';
import { afterAll, expect, test } from 'vitest';
import { sharedStack } from '../support/stack.js';

const { stack } = await sharedStack();
const refunds = new Map();
const provider = createServer(({ url, headers }, response) => {
  refunds.set(headers['idempotency-key'] ?? randomUUID(), url);
  response.end();
});
await new Promise((resolve) => provider.listen(0, '127.0.0.1', resolve));
afterAll(() => provider.close());

const check = (tool) =>
  checkRecovery({
    stack,
    config: 'test/kit/refunds.config.ts',
    tool,
    prepare: () => ({ url: `http://127.0.0.1:${provider.address().port}/${randomUUID()}` }),
    count: ({ url }) => [...refunds.values()].filter((path) => url.endsWith(path)).length,
  });

test.concurrent('a tool that sends its key is safe under both faults', async () => {
  expect(await check('honest')).toEqual([
    { fault: 'timeout', safe: true, times: 1, ledger: 'applied' },
    { fault: 'crash', safe: true, times: 1, ledger: 'applied' },
  ]);
});

test.concurrent('a tool that deduplicates in memory is found out by the crash', async () => {
  expect(await check('forgetful')).toMatchObject([
    { fault: 'timeout', safe: true },
    { fault: 'crash', safe: false, times: 2 },
  ]);
});
