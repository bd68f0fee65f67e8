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

// Libraries and providers echo credentials in their errors, and errors travel to history, logs and the model.
const CREDENTIALS = [
  /\beyJ[\w-]{8,}\.[\w-]*\.[\w.-]*/g,
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*/g,
  /\b(?:cssk|whsec|[sr]k)[_-][\w-]{12,}/g,
  /(?<=\b(?:Bearer|Basic) )[\w.~+/=-]{12,}/g,
  /(?<=:\/\/[^\s:/@]{0,200}:)[^\s@]{1,500}(?=@)/g,
  /(?<=[?&][\w-]{0,20}(?:key|token|secret|password)=)[^\s&]+/gi,
];

export function redact(text: string): string {
  return CREDENTIALS.reduce((safe, pattern) => safe.replace(pattern, '[redacted]'), text);
}

/** One line from anything thrown, without a stack trace or anything that looks like a credential. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  const text = error instanceof Error ? error.message || error.name : String(error);
  return redact(text.slice(0, 4000))
    .replace(/\n\s+at .*/g, '')
    .replace(/\s+/g, ' ')
    .trim();
}
