// Errors as RFC 9457 problems, with the `code` that the CLI and the client report.
import { STATUS_CODES } from 'node:http';
import { HTTPException } from 'hono/http-exception';
import type { z } from 'zod';
import { CountersignError, type ErrorCode, messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import { excerpt } from '../protocol/text.js';

/** An error that has chosen its own status, and whose message is meant for the caller. */
export class Problem extends Error {
  constructor(
    readonly status: number,
    readonly code: ErrorCode | 'internal',
    message: string,
  ) {
    super(message);
  }
}

const STATUS: Partial<Record<ErrorCode, number>> = { invalid_input: 400, not_found: 404, conflict: 409, refused: 422 };
const PROBLEMS_NAMED = 5;

/** What is wrong behind the door names hosts and settings, so it goes to the log and not to the caller. */
export function problemOf(error: unknown, log: Logger): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof HTTPException) return new Problem(error.status, 'invalid_input', `${error.message}.`);
  const status = error instanceof CountersignError && STATUS[error.code];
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

export function responseOf({ status, code, message: detail }: Problem): Response {
  const headers = {
    'content-type': 'application/problem+json',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    ...((status === 429 || status === 503) && { 'retry-after': '1' }),
    // The rest of the body is not read.
    ...(status === 413 && { connection: 'close' }),
  };
  const problem = { type: `urn:countersign:problem:${code}`, title: STATUS_CODES[status], status, detail, code };
  return new Response(JSON.stringify(problem), { status, headers });
}

/** Of a union, the branch that came closest says most. */
function described(issues: z.core.$ZodIssue[]): string[] {
  return issues.flatMap((issue) => {
    const [closest] = issue.code === 'invalid_union' ? issue.errors.toSorted((a, b) => a.length - b.length) : [];
    if (closest) return described(closest);
    return excerpt(issue.path.length > 0 ? `"${issue.path.join('.')}": ${issue.message}.` : `${issue.message}.`);
  });
}

export const misfit = ({ issues }: z.ZodError): Problem =>
  new Problem(400, 'invalid_input', described(issues.slice(0, PROBLEMS_NAMED)).slice(0, PROBLEMS_NAMED).join(' '));
