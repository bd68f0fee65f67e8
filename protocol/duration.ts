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
