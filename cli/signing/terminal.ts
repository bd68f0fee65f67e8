import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { CountersignError } from '../../protocol/errors.js';
import { visible } from '../../protocol/text.js';
import { wantsJson } from '../output.js';

/** Time to read what the terminal has kept of earlier typing. */
const DRAIN_MS = 100;

/** Where a person reads what they sign: stdout, or stderr if stdout is taken by JSON or by a file. */
export function screen(): NodeJS.WriteStream {
  return wantsJson() || (process.stderr.isTTY && !process.stdout.isTTY) ? process.stderr : process.stdout;
}

/** Nothing is redacted here: a signature covers all of it. */
export function display(lines: string[]): void {
  screen().write(lines.map((line) => `${visible(line)}\n`).join(''));
}

export function requireTerminal(otherwise: string): void {
  if (process.stdin.isTTY && screen().isTTY) return;
  throw new CountersignError('refused', `There is no terminal to ask at. ${otherwise}`);
}

/** Undefined once the person has pressed Ctrl-C or Ctrl-D. */
export type Ask = (question: string) => Promise<string | undefined>;

/** What is typed ahead of a question is dropped, so that it cannot answer for a request that nobody has read. */
export async function withPrompts<Result>(work: (ask: Ask) => Promise<Result>): Promise<Result> {
  const lines = createInterface({ input: process.stdin, output: screen(), historySize: 0 });
  let open = true;
  const closed = once(lines, 'close').then(() => {
    open = false;
    return undefined;
  });
  const ask: Ask = async (question) => {
    await sleep(DRAIN_MS);
    if (!open) return undefined;
    lines.write(null, { ctrl: true, name: 'u' });
    const answered = new Promise<string>((resolve) => lines.question(`${visible(question)} `, resolve));
    const answer = await Promise.race([answered, closed]);
    if (answer === undefined) display(['']);
    return answer?.trim();
  };
  try {
    return await work(ask);
  } finally {
    lines.close();
  }
}

export const isYes = (answer: string | undefined): boolean => /^y(es)?$/i.test(answer ?? '');

export const notConfirmed = (done: string): Error => new CountersignError('refused', `Nothing was ${done}.`);

export const requireYes = (done: string): void =>
  requireTerminal(`Nothing was ${done}. Pass --yes to go on without being asked.`);

/** Throws unless the person says yes, or has said so with `--yes`. */
export async function confirm(question: string, yes: boolean | undefined, done = 'signed'): Promise<void> {
  if (yes) return;
  requireYes(done);
  if (!isYes(await withPrompts((ask) => ask(`${question} [y/N]`)))) throw notConfirmed(done);
}
