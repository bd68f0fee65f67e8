import { createInterface } from 'node:readline/promises';
import { styleText } from 'node:util';
import { type Invoice, money } from '../invoice.js';

export type Colour = 'green' | 'yellow' | 'red' | 'cyan' | 'gray';

export const interactive = Boolean(process.stdin.isTTY && process.stdout.isTTY);

/** Lines that came up while a question was open. */
let held: string[] | undefined;

/** Files and models write what is printed here, so controls and direction marks are shown and never obeyed. */
export function plain(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}

/** One line of output: a coloured label and plain text. */
export function say(label: string, text: string, colour: Colour = 'gray'): void {
  const padded = label.padStart(9);
  const line = `${process.stdout.hasColors?.() ? styleText(colour, padded) : padded}  ${plain(text)}`;
  if (held) held.push(line);
  else console.log(line);
}

/** An invoice in columns, with a note beside it. */
export function row(invoice: Omit<Invoice, 'purchaseOrder' | 'memo'>, note: string): string {
  const line = note.replace(/\s+/g, ' ');
  return `${invoice.number.padEnd(9)} ${invoice.vendor.padEnd(18)} ${money(invoice).padStart(13)}  ${line}`.trimEnd();
}

/** The answer in lower case, or undefined once the input is closed or the question is `moot`. */
export async function ask(question: string, moot?: AbortSignal): Promise<string | undefined> {
  if (process.stdin.readableEnded) return undefined;
  // The terminal does its own line editing, so that Ctrl-C stays a signal.
  const lines = createInterface({ input: process.stdin, output: process.stdout, terminal: false, signal: moot });
  const closed = new Promise<undefined>((resolve) => lines.once('close', () => resolve(undefined)));
  held = [];
  const answer = await Promise.race([lines.question(`${' '.repeat(11)}${question} `), closed]);
  lines.close();
  if (moot?.aborted) console.log();
  for (const line of held) console.log(line);
  held = undefined;
  return answer?.trim().toLowerCase();
}
