import { redact } from '../protocol/errors.js';
import { visible } from '../protocol/text.js';

const writeOut = process.stdout.write.bind(process.stdout);
let json = false;
let printed = false;

export const wantsJson = (): boolean => json;

export function openOutput(asJson: boolean): void {
  json = asJson;
  // A config or a tool that logs must not spoil the one JSON value.
  if (json) process.stdout.write = process.stderr.write.bind(process.stderr);
  // A reader such as `head` may leave early. The command still does its work and cleans up.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE') process.exitCode = 1;
    });
  }
}

const asText = (lines: string[]): string => lines.map((line) => `${visible(line)}\n`).join('');

/** A command's result: `value` with `--json`, else `lines`. Every character is made visible, line breaks included. */
export function print(value: unknown, lines: string[]): void {
  writeOut(asText(json ? [JSON.stringify(value)] : lines));
  printed = true;
}

/** Progress and hints, on stderr. */
export function note(...lines: string[]): void {
  process.stderr.write(asText(lines.map((line) => redact(line))));
}

export function printError(code: string, message: string): void {
  if (json && !printed) print({ error: { code, message } }, []);
  else note(`error: ${message}`);
}

/** Ends with `process.exitCode` once the output is written, whatever a config has left open. */
export async function exit(): Promise<never> {
  await new Promise((resolve) => writeOut('', resolve));
  await new Promise((resolve) => process.stderr.write('', resolve));
  process.exit();
}
