// Errors as RFC 9457 problems, with the `code` that the CLI and the client report.
import { STATUS_CODES } from 'node:http';
import { CountersignError, type ErrorCode, messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import { Denied } from '../service/caller.js';
import { Away } from '../service/guarded.js';

/** An error that has chosen its own status, and whose message is meant for the caller. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    readonly code: ErrorCode | 'internal',
    message: string,
    readonly challenge?: string,
  ) {
    super(message);
  }
}

const STATUS: Partial<Record<ErrorCode, number>> = {
  invalid_input: 400,
  not_found: 404,
  conflict: 409,
  refused: 422,
  rate_limited: 429,
};

/** RFC 6750, section 3. A request with no token gets no error code. */
function challengeFor({ reason, scope }: Denied): string {
  return reason === 'no_token' ? 'Bearer' : `Bearer error="${reason}"${scope ? `, scope="${scope}"` : ''}`;
}

/** What is wrong behind the door names hosts and settings, so it goes to the log and not to the caller. */
export function problemOf(error: unknown, log: Logger): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof Denied)
    return new Problem(
      error.reason === 'insufficient_scope' ? 403 : 401,
      'refused',
      error.message,
      challengeFor(error),
    );
  const status = error instanceof CountersignError && (error instanceof Away ? 503 : STATUS[error.code]);
  if (status) return new Problem(status, error.code, error.message);
  log.error({ cause: messageOf(error) }, 'A request could not be served.');
  return error instanceof CountersignError
    ? new Problem(
        503,
        'unavailable',
        "A service behind the server is not answering. Try again. The server's log has the cause.",
      )
    : new Problem(500, 'internal', 'The server failed. Its log has the cause.');
}

export function responseOf({ status, code, message: detail, challenge }: Problem): Response {
  const headers = {
    'content-type': 'application/problem+json',
    ...(challenge && { 'www-authenticate': challenge }),
    ...((status === 429 || status === 503) && { 'retry-after': '1' }),
    // The rest of the body is not read.
    ...(status === 413 && { connection: 'close' }),
  };
  const problem = { type: `urn:countersign:problem:${code}`, title: STATUS_CODES[status], status, detail, code };
  return new Response(JSON.stringify(problem), { status, headers });
}
