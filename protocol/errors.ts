/** An open set: later releases may add codes. */
export type ErrorCode =
  | 'invalid_config'
  | 'invalid_input'
  | 'refused'
  | 'conflict'
  | 'not_found'
  | 'unavailable'
  | 'rate_limited'
  | 'schema_mismatch';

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

// Libraries and providers echo credentials in their errors, and errors travel to history, logs and the model. No
// pattern runs over a quote or a backslash, so a line of JSON stays JSON.
const CREDENTIALS = [
  /\beyJ[\w-]{8,}\.[\w-]*\.[\w.-]*/g,
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[^"-]*/g,
  /\b(?:(?:cssk|cssi|whsec|gsk|xai|hf|[sr]k)[_-]|AIza)[\w*-]{12,}/g,
  /(?<=\b(?:Bearer|Basic) )[\w.~+/=-]{12,}/g,
  /(?<=:\/\/[^\s:/@"]{0,200}:)[^\s@"\\]{1,500}(?=@)/g,
  /(?<=:\/\/)[^\s:/@"\\]{16,500}(?=@)/g,
  /(?<=[?&][\w-]{0,20}(?:key|token|secret|password)=)[^\s&"\\]+/gi,
];
const HIDDEN = '[redacted]';

// Hiding anything shorter would garble ordinary words and numbers.
const SHORTEST_SECRET = 4;

/**
 * The forms in which secrets may be echoed, longest first. Each word counts alone too, since a server may quote a token
 * without its "Bearer", or one line of a key.
 */
function spellingsOf(secrets: string[]): string[] {
  return secrets
    .flatMap((secret) => [secret, ...secret.split(/\s+/)])
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret.toWellFormed())])
    .sort((a, b) => b.length - a.length);
}

/** Hides whatever is shaped like a credential, and the given secrets whatever their shape. */
export function redact(text: string, secrets: string[] = []): string {
  return [...spellingsOf(secrets), ...CREDENTIALS].reduce<string>(
    (rest, secret) => rest.replaceAll(secret, HIDDEN),
    text,
  );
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
