/** An open set: later releases may add codes. */
export type ErrorCode =
  'invalid_config' | 'invalid_input' | 'refused' | 'conflict' | 'not_found' | 'unavailable' | 'schema_mismatch';

/** A failure that a person can mend. Its message is one line that gives the cause and the next step. */
export class CountersignError extends Error {
  override readonly name = 'CountersignError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** One line from anything thrown, without a stack trace. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  const text = error instanceof Error ? error.message || error.name : String(error);
  return text
    .replace(/\n\s+at .*/g, '')
    .replace(/\s+/g, ' ')
    .trim();
}
