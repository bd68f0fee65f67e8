import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, OpenRequest, TaskStatus } from 'countersign';
import type config from '../countersign.config.js';
import type { Invoice } from '../invoice.js';
import type { Sign } from './signer.js';
import { type Colour, row, say } from './terminal.js';

interface Desk {
  client: Client<typeof config>;
  token: string;
  sign: Sign;
}

export const GOAL = 'Match this invoice to its vendor, purchase order and goods receipt. Pay it, or flag it.';
const TASKS_AT_ONCE = 20;

/** Runs one task for each invoice, answers what they ask, and reports on each as it ends. */
export async function payInvoices(invoices: Invoice[], desk: Desk): Promise<TaskStatus[]> {
  const { client, token } = desk;
  const batch = randomUUID().slice(0, 8);
  const queue = [...invoices.entries()];
  const open = new Map<string, Invoice>();
  const ended: TaskStatus[] = [];
  const seen = new Set<string>();
  const isNew = (news: string): boolean => seen.size < seen.add(news).size;

  while (ended.length < invoices.length) {
    for (const [index, input] of queue.splice(0, TASKS_AT_ONCE - open.size)) {
      const id = `${input.number.replace(/\W+/g, '-').slice(0, 40)}.${batch}.${index + 1}`;
      const { taskId } = await client.start({ agent: 'payables', goal: GOAL, input, id, token, batch });
      open.set(taskId, input);
      say('started', row(input, input.memo));
    }
    await sleep(250);

    for (const request of await client.pending({ batch })) {
      if (isNew(request.id)) await answer(request, desk);
    }
    for (const [taskId, invoice] of open) {
      const task = await client.status(taskId);
      const trouble = task.waitingFor?.find(({ lastError }) => lastError)?.lastError;
      if (trouble && isNew(trouble)) say('waiting', `${invoice.number}: ${trouble}`, 'yellow');
      const held = task.waitingFor?.find(({ hold }) => hold)?.detail;
      if (held && isNew(`${taskId} ${held}`)) say('held', `${invoice.number}: ${held}`, 'yellow');
      if (task.status === 'running' || task.status === 'waiting') continue;
      report(invoice, task);
      open.delete(taskId);
      ended.push(task);
    }
  }
  return ended;
}

/** The demo has a treasurer and no operator, so a task that needs one, say for a model in a loop, is cancelled. */
async function answer(request: OpenRequest, { client, sign }: Desk): Promise<void> {
  if (request.kind === 'approval') return sign(request);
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
