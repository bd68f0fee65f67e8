// The weeks after the payment run, in seconds. The tasks have ended, and the workers keep asking the bank.
import { EventEmitter, once } from 'node:events';
import type { TaskEvent } from 'countersign';
import { fastForward, type Stack } from 'countersign/testing';
import { money } from '../invoice.js';
import type { Bank, Transfer } from '../sandbox/bank.js';
import { MOVED_VENDOR } from '../sandbox/records.js';
import { row, say } from './terminal.js';

const HEAR_WITHIN_MS = 60_000;
const heard = new Map<string, TaskEvent>();
const news = new EventEmitter();

/** The config's `notify`. In production it posts to a channel, or reopens the invoice in the ERP. */
export function notify(event: TaskEvent): void {
  if (event.type !== 'effect.settled' && event.type !== 'effect.returned') return;
  heard.set(`${event.type} ${event.key.slice(0, 32)}`, event);
  news.emit('heard');
}

/** Nothing is reported on the sandbox's word: each line waits for its event. */
async function report(transfers: Transfer[], what: 'settled' | 'returned'): Promise<void> {
  for (const { endToEndId, reference: number, payee: vendor, ...amount } of transfers) {
    const name = `effect.${what} ${endToEndId}`;
    while (!heard.has(name)) {
      await once(news, 'heard', { signal: AbortSignal.timeout(HEAR_WITHIN_MS) }).catch(() => {
        throw new Error(`The bank has ${what} ${number} (${money(amount)}), and no event says so.`);
      });
    }
    const event = heard.get(name);
    const reason = event?.type === 'effect.returned' ? event.reason : '';
    say(what, row({ number, vendor, ...amount }, reason), reason ? 'yellow' : 'green');
  }
}

export async function letWeeksPass(stack: Stack, bank: Bank): Promise<void> {
  say('day 1', "the test kit moves the clock on, and the workers check each payment's settlement");
  const settled = bank.settle();
  await fastForward(stack, '1d');
  await report(settled, 'settled');

  const returned = bank.sendBack(MOVED_VENDOR, 'The account is not in the name of the payee.');
  if (returned.length === 0) return;
  say('day 15', 'a settled payment is still watched, and paying a returned one again takes a new signature');
  await fastForward(stack, '14d');
  await report(returned, 'returned');
}
