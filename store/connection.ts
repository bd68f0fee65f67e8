// The way to PostgreSQL: whether it is encrypted, and what went wrong on it, in words that say what to mend.

import pg from 'pg';
import { CountersignError, messageOf } from '../protocol/errors.js';

/** Matched against an error's code and message, in this order. */
const NEXT_STEPS: [RegExp, string][] = [
  [/certificate|\bSSL\b|TLS|no encryption/i, 'Check `sslmode` and `sslrootcert` in DATABASE_URL.'],
  [/^28...|password|authentication|no such user/i, 'Check the user and password in DATABASE_URL.'],
  [/^3D000|no such database/, 'Create the database, or check its name in DATABASE_URL.'],
  [/^53300|no more connections/, 'Raise its limit on connections, or put a pooler before it.'],
  [/^57P03/, 'Try again once it is up.'],
  [/^(ENOTFOUND|EAI_AGAIN)/, 'Check the host in DATABASE_URL.'],
  [/^ECONNREFUSED.* (127\.0\.0\.1|::1):/, 'Check DATABASE_URL, or start `countersign dev`.'],
  [/^ timeout exceeded/, 'All the connections of this process are busy, so check the load on the server.'],
];

const serverAt = (url: string): string => (URL.canParse(url) ? `PostgreSQL at ${new URL(url).host}` : 'PostgreSQL');

export function connectionFailed(url: string, cause: unknown): CountersignError {
  const { code = '' } = cause as { code?: string };
  const why = messageOf(cause);
  const next = NEXT_STEPS.find(([sign]) => sign.test(`${code} ${why}`))?.[1] ?? 'Check DATABASE_URL and the network.';
  return new CountersignError('unavailable', `Cannot reach ${serverAt(url)} (${why}). ${next}`);
}

/** An error that is the statement's own stays as it is, for its code. */
export function statementFailed(url: string, error: unknown): unknown {
  const unavailable = (what: string, next: string): CountersignError =>
    new CountersignError('unavailable', `${serverAt(url)} ${what} (${messageOf(error)}). ${next}`, { cause: error });
  // The driver throws these for a parameter that it cannot send.
  if (error instanceof TypeError) return error;
  if (!(error instanceof pg.DatabaseError) || error.severity === 'FATAL')
    return unavailable('was lost', 'Try again, and check the server and the network.');
  if (error.code === '57014') return unavailable('cut a statement short', 'Check its load and its locks.');
  if (error.code === '25006') return unavailable('is read-only', 'Point DATABASE_URL at the primary.');
  return error;
}

/** Loopback, or the folder of a Unix socket. */
const THIS_MACHINE = /^(localhost|127(\.\d+){3}|::1|\/.*)$/i;

/** The driver's own reading, with `?host=`, `PGHOST` and `PGSSLMODE`. A client connects to nothing until it is told to. */
function routeOf(url: string): Pick<pg.Client, 'host' | 'ssl'> | undefined {
  try {
    return new pg.Client(url);
  } catch {
    // The first connection fails in the same way, and names the cause.
    return undefined;
  }
}

/** Refuses to reach another host in plain text, which is the driver's default, unless someone has chosen that. */
export function checkEncryption(url: string): void {
  const route = routeOf(url);
  if (!route || route.ssl || THIS_MACHINE.test(route.host)) return;
  if (/[?&]sslmode=disable(&|$)/.test(url) || process.env.PGSSLMODE === 'disable') return;
  throw new CountersignError(
    'invalid_config',
    'DATABASE_URL names another host and no `sslmode`, so the ledger would travel in plain text. Add `sslmode=verify-full` to its query, or `sslmode=disable` on a network that you trust.',
  );
}
