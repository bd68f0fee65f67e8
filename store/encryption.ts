import pg from 'pg';
import { CountersignError } from '../protocol/errors.js';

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
