import ms from 'ms';

/** A number with a unit, such as `'500ms'`, `'30s'`, `'24h'` or `'3d'`. */
export type Duration = string;

/** Undefined for anything but a duration. A bare number is none: `'30'` could be seconds or milliseconds. */
export function parseDuration(text: unknown): number | undefined {
  if (typeof text !== 'string' || !/[a-z]$/i.test(text)) return undefined;
  const value: number | undefined = ms(text as ms.StringValue);
  return value !== undefined && value >= 0 ? Math.round(value) : undefined;
}

export function formatDuration(milliseconds: number): string {
  return ms(Math.round(milliseconds));
}

/** Waits grow with the time already waited, so no counter has to survive a restart. */
export function backoff(waitedMs: number, maxMs = 300_000): number {
  return Math.round(Math.min(Math.max(waitedMs / 3, 250), maxMs));
}
