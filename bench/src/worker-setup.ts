// What the driver tells a worker, and the bank's client that all of them use.
import type { ApproverEntry } from '../../dist/config/define.js';
import type { Invoice, Payment, Toolset } from './job.js';

export interface WorkerSetup {
  toolset: Toolset;
  /** Serves the model and the bank. */
  standIns: string;
  databaseUrl: string;
  temporalAddress: string;
  taskQueue: string;
  /** For the fault trials: the peer's safest settings, where those are not its fastest. */
  careful?: boolean;
  /** For Countersign alone. */
  identity: { issuer: string; audience: string; secret: string };
  approval?: boolean;
  approver: ApproverEntry;
}

export const setup: WorkerSetup = JSON.parse(process.env.BENCH_SETUP ?? '');

export const modelServer = { baseURL: `${setup.standIns}/v1`, apiKey: 'unused' };

export async function getInvoice(invoiceId: string): Promise<Invoice> {
  const response = await fetch(`${setup.standIns}/invoices/${invoiceId}`);
  if (!response.ok) throw new Error(`The books answered ${response.status}.`);
  return (await response.json()) as Invoice;
}

export async function pay(payment: Payment, key: string | undefined): Promise<unknown> {
  const response = await fetch(`${setup.standIns}/payments`, {
    method: 'POST',
    headers: key ? { 'idempotency-key': key } : {},
    body: JSON.stringify(payment),
  });
  const body = await response.json();
  if (!response.ok) throw new Error(`The bank answered ${response.status}.`);
  return body;
}
