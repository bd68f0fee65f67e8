import { type Command, InvalidArgumentError, Option } from 'commander';
import { localUser } from '../config/settings.js';
import { parseDuration } from '../protocol/duration.js';

/** Gives a command its arguments, its options and its action. */
export interface Definition {
  define(command: Command): void;
}

/** The error for a command line that cannot be right, whose exit code is 2. */
export function usageError(message: string): Error {
  return new InvalidArgumentError(message);
}

export const configOption = (): Option => new Option('--config <file>', 'instead of countersign.config.ts');

export const byOption = (): Option =>
  new Option('--by <name>', 'who goes on record for this, where no door verifies a token').default(
    localUser(),
    'your user and host',
  );

export function asCount(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw usageError('Expected a whole number from 1.');
}

/** A duration such as `30m`, in milliseconds. */
export function asDuration(text: string): number {
  const milliseconds = parseDuration(text);
  if (milliseconds) return milliseconds;
  throw usageError('Expected a duration such as 30m, 12h or 7d.');
}

/** Names separated by commas or spaces. The option may be repeated. */
export function asList(text: string, earlier: string[] = []): string[] {
  const names = text.split(/[\s,]+/).filter(Boolean);
  if (names.length > 0) return [...earlier, ...names];
  throw usageError('Expected names separated by commas.');
}

/** For an option that is repeated, once for each value. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const tokenOption = (): Option =>
  new Option('--token <jwt>', "the caller's token (default: COUNTERSIGN_TOKEN, or one from dev)");

export const limitOption = (): Option =>
  new Option('--limit <count>', 'at most this many').argParser(asCount).default(100);
