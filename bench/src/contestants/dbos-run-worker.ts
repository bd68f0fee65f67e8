// A payment run on DBOS: a workflow for each payment. The file is read and approved in this process, which costs it least.
import { readFile } from 'node:fs/promises';
import { DBOS, type WorkflowHandle } from '@dbos-inc/dbos-sdk';
import pMap from 'p-map';
import { serve } from '../child.js';
import type { RunLine } from '../job.js';
import { getInvoice, pay, setup } from '../worker-setup.js';

/** Fewer than the pool, so that the workflows themselves have connections. */
const AT_ONCE = 16;
const POOL_SIZE = 20;
/** A message wakes its workflow at once. By default each one that waits also asks the database every ten seconds. */
const APPROVAL_WAIT = { timeoutSeconds: 86_400, pollingIntervalMs: 600_000 };

let lookedUp = (): void => {};
let handles: WorkflowHandle<unknown>[] = [];

async function payInvoice(invoiceId: string): Promise<unknown> {
  const { amount } = await DBOS.runStep(() => getInvoice(invoiceId), { name: 'getInvoice' });
  lookedUp();
  if ((await DBOS.recv('approval', APPROVAL_WAIT)) !== 'approve') throw new Error(`${invoiceId} was not approved.`);
  return DBOS.runStep(() => pay({ invoiceId, amount }, DBOS.workflowID), { name: 'pay' });
}

const payment = DBOS.registerWorkflow(payInvoice, { name: 'payment' });
DBOS.setConfig({
  name: 'bench',
  systemDatabaseUrl: setup.databaseUrl,
  systemDatabasePoolSize: POOL_SIZE,
  logLevel: 'error',
});
await DBOS.launch();

const api = {
  async prepare(file: string): Promise<void> {
    const lines = (await readFile(file, 'utf8')).split('\n').map((text): RunLine => JSON.parse(text));
    const ready = Promise.withResolvers<void>();
    let left = lines.length;
    lookedUp = () => {
      if (--left === 0) ready.resolve();
    };
    const start = ({ id, args }: RunLine): Promise<WorkflowHandle<unknown>> =>
      DBOS.startWorkflow(payment, { workflowID: id })(args.invoiceId);
    handles = await pMap(lines, start, { concurrency: AT_ONCE });
    await ready.promise;
  },
  async approve(): Promise<void> {
    await pMap(handles, ({ workflowID }) => DBOS.send(workflowID, 'approve', 'approval'), { concurrency: AT_ONCE });
  },
  async finish(): Promise<void> {
    await pMap(handles, (handle) => handle.getResult(), { concurrency: AT_ONCE });
  },
};
export type DbosRuns = typeof api;
serve(api);
