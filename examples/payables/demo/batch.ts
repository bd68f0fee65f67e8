import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, OpenRequest, TaskStatus } from 'countersign';
import type config from '../countersign.config.js';
import type { Invoice } from '../invoice.js';
import { messageIdOf } from '../sandbox/records.js';
import type { Sign } from './signer.js';
import { type Colour, row, say } from './terminal.js';

interface Desk {
  client: Client<typeof config>;
  token: string;
  sign: Sign;
}

/** How many children are asked about at a time, however large the mailbox. */
const WATCHED = 20;

/** Has the mailbox split, signs what its children ask as one run, and reports on each. `invoices` are those in it. */
export async function payInvoices(invoices: Invoice[], desk: Desk): Promise<TaskStatus[]> {
  const { client, token, sign } = desk;
  const parent = await client.call({ tool: 'split_mailbox', id: `mailbox-${randomUUID().slice(0, 8)}`, token });
  say('mailbox', `${parent.taskId} gives each of ${invoices.length} PDF invoices to a child`);
  for (const invoice of invoices) say('invoice', row(invoice, invoice.memo));

  const open = new Map(invoices.map((each, index) => [`${parent.taskId}/child:${messageIdOf(each, index)}`, each]));
  const ended: TaskStatus[] = [];
  const seen = new Set<string>();
  const isNew = (news: string): boolean => {
    if (seen.has(news)) return false;
    seen.add(news);
    return true;
  };

  while (open.size > 0) {
    await sleep(250);
    const { children, error } = await client.status(parent);
    if (error) throw new Error(error.message);
    if (!children) continue;

    for (const [taskId, invoice] of [...open].slice(0, WATCHED)) {
      const task = await client.status(taskId);
      const trouble = task.waitingFor?.find(({ lastError }) => lastError)?.lastError;
      if (trouble && isNew(trouble)) say('waiting', `${invoice.number}: ${trouble}`, 'yellow');
      const held = task.waitingFor?.find(({ hold }) => hold)?.detail;
      if (held && isNew(`${taskId} ${held}`)) say('held', `${invoice.number}: ${held}`, 'yellow');
      open.delete(taskId);
      if (task.status === 'running' || task.status === 'waiting') {
        open.set(taskId, invoice);
      } else {
        report(invoice, task);
        ended.push(task);
      }
    }

    // In production the event `batch.ready` says when nothing is left to prepare.
    if (children.queued + children.preparing > 0) continue;
    const requests = (await client.pending({ parent: parent.taskId })).filter(({ id }) => isNew(id));
    for (const request of requests) if (request.kind !== 'approval') await giveUp(request, desk);
    await sign(requests.filter(({ kind }) => kind === 'approval'));
  }
  return [...ended, await client.result(parent.taskId)];
}

/** The demo has a treasurer and no operator, so a task that needs one, say for a model in a loop, is cancelled. */
async function giveUp(request: OpenRequest, { client }: Desk): Promise<void> {
  say('stuck', `${request.taskId}: ${request.detail}`, 'red');
  await client.cancel(request.taskId);
}

/** The verdict comes from the task's effects. What the model says is only the note beside it. */
function report(invoice: Invoice, task: TaskStatus): void {
  const [verdict, colour] = verdictOf(task);
  say(verdict, row(invoice, task.error?.message ?? String(task.output ?? '')), colour);
}

function verdictOf({ status, effects }: TaskStatus): [string, Colour] {
  const has = (tool: string, ...statuses: string[]): boolean =>
    effects.some((effect) => effect.tool === tool && statuses.includes(effect.status));
  if (has('pay_invoice', 'applied')) return ['accepted', 'green'];
  if (has('pay_invoice', 'unknown', 'in_flight')) return ['unknown', 'red'];
  if (has('pay_invoice', 'replayed', 'conflict')) return ['duplicate', 'yellow'];
  if (has('flag_invoice', 'applied')) return ['flagged', 'yellow'];
  return [status === 'completed' ? 'unpaid' : status, 'red'];
}
