import { redact } from '../protocol/errors.js';
import { clip, visible } from '../protocol/text.js';

const PROGRESS_AFTER_MS = 2000;
const REDRAW_MS = 500;

let writeOut = process.stdout.write.bind(process.stdout);
let json = false;
let printed = false;
/** Whether a line of progress stands on stderr. */
let drawn = false;

export const wantsJson = (): boolean => json;

export function openOutput(asJson: boolean): void {
  writeOut = process.stdout.write.bind(process.stdout);
  json = asJson;
  printed = false;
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

export const showsProgress = (): boolean => Boolean(process.stderr.isTTY) && process.env.TERM !== 'dumb';

/** Replaces the line of progress. One that wrapped could not be taken back, so it is cut. */
function draw(line: string): void {
  if (line || drawn) process.stderr.write(`\r\u001b[K${clip(visible(line), (process.stderr.columns || 80) - 1)}`);
  drawn = line !== '';
}

/** Once `work` has taken two seconds, one line on a terminal says what it does. The line is gone when the work is. */
export async function withProgress<Result>(
  doing: string,
  work: (say: (doing: string) => void) => Promise<Result>,
): Promise<Result> {
  const started = Date.now();
  let said = doing;
  const redraw = (): void => {
    const ms = Date.now() - started;
    if (ms >= PROGRESS_AFTER_MS) draw(`${said} (${Math.floor(ms / 1000)} s)`);
  };
  const timer = showsProgress() ? setInterval(redraw, REDRAW_MS) : undefined;
  try {
    return await work((text) => {
      said = text;
    });
  } finally {
    clearInterval(timer);
    draw('');
  }
}

/** Hints, on stderr. */
export function note(...lines: string[]): void {
  draw('');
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
