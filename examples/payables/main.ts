// npm start [-- invoices.csv [orders.csv]]

import { once } from 'node:events';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startStack, testApprover } from 'countersign/testing';
import config, { payables } from './countersign.config.js';
import { readInvoices, readOrders } from './csv/files.js';
import { payInvoices } from './demo/batch.js';
import { payLastMonth } from './demo/last-month.js';
import { reconcile } from './demo/reconcile.js';
import { payRent } from './demo/rent.js';
import { signer } from './demo/signer.js';
import { ask, interactive, plain, say } from './demo/terminal.js';
import { letWeeksPass, notify } from './demo/weeks.js';
import { recordsFrom } from './sandbox/records.js';
import { startSandbox } from './sandbox/server.js';
import { standIn } from './stand-in.js';

const TENANT = 'acme';
const REQUESTER = 'ap-batch';
/** Stands for thirty days net. */
const DUE_IN_MS = 6000;
const interrupted = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]).then(() => 130);

/** npm runs scripts in the package's folder, and keeps the user's in INIT_CWD. */
function pathOf(argument: string | undefined, sample: string): string {
  return argument ? resolve(process.env.INIT_CWD ?? '', argument) : fileURLToPath(new URL(sample, import.meta.url));
}

async function main([invoicesFile, ordersFile, ...rest]: string[]): Promise<number> {
  if (rest.length > 0 || invoicesFile?.startsWith('-')) {
    console.error('Usage: npm start [-- invoices.csv [orders.csv]]');
    return 2;
  }
  const invoices = readInvoices(pathOf(invoicesFile, 'invoices.csv'));
  const orders = readOrders(pathOf(ordersFile, 'orders.csv'));

  const stack = await startStack({ ui: true, onProgress: (step) => say('setup', step) });

  async function run(): Promise<number> {
    const treasurer = testApprover({ subject: 'treasury-desk', roles: ['treasury'], tenants: [TENANT] });
    const cfo = testApprover({ subject: 'cfo-office', roles: ['cfo'], tenants: [TENANT] });
    const inbox = await stack.serveInbox({
      subject: 'treasury-desk',
      roles: ['treasury', 'operator'],
      tenants: [TENANT],
    });
    await stack.startWorker({ ...config, approvers: [treasurer.entry, cfo.entry, ...inbox.approvers], notify });
    const dueAt = new Date(Date.now() + DUE_IN_MS);
    const tenants = { [TENANT]: recordsFrom(orders, invoices, dueAt), globex: recordsFrom(orders, []) };
    const sandbox = await startSandbox(tenants, (news) => say('bank', news, 'cyan'));
    process.env.SANDBOX_URL = sandbox.url;

    const client = stack.client<typeof config>();
    const token = await stack.token({ tenant: TENANT, subject: REQUESTER, scopes: ['erp:read', 'payables:write'] });

    say('watch', `${stack.uiUrl} (Temporal UI)`);
    say('inbox', `${inbox.url} (sign there, or here)`);
    say(
      'model',
      payables.model === standIn ? 'none is configured, so a rule-based stand-in decides' : payables.model.modelId,
    );
    if (invoicesFile && !ordersFile)
      say('orders', 'from examples/payables/orders.csv; name a second file to use your own');
    if (!interactive) say('signing', 'there is no terminal to ask in, so a demo key signs every payment');
    await payLastMonth(tenants[TENANT], client, token, treasurer.key);

    const tasks = await payInvoices(invoices, { client, token, sign: signer(client, treasurer.key, cfo.key) });
    const keys = { treasuryKey: treasurer.key, cfoKey: cfo.key };
    await payRent(tenants[TENANT], { client, token, requester: REQUESTER, ...keys });
    await letWeeksPass(stack, sandbox.bank);
    const agrees = await reconcile(sandbox.bank.statement(), TENANT, stack.env);

    if (interactive) await ask(`The inbox is at ${inbox.url}, and every step at ${stack.uiUrl}. Press Enter to stop.`);
    return agrees && tasks.every(({ status }) => status === 'completed') ? 0 : 1;
  }

  try {
    return await Promise.race([interrupted, run()]);
  } finally {
    await stack.stop();
  }
}

const exitCode = await main(process.argv.slice(2)).catch((error: Error) => {
  console.error(plain(error.message));
  return 1;
});
process.exit(exitCode);
