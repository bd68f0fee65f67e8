import type { Http } from '../client/http.js';
import { createLink, type Link } from '../client/link.js';
import { loadSettings } from '../config/settings.js';
import type { Database } from '../store/database.js';
import { withDatabase } from './database.js';

/** For the functions of `client/`. `token` is a command's own `--token`. */
export async function withLink<Result>(work: (link: Link) => Promise<Result>, token?: string): Promise<Result> {
  const settings = loadSettings();
  const devToken = async (): Promise<string | undefined> => (await import('./dev/folder.js')).mintDevToken();
  const link = createLink(settings, token?.trim() ?? settings.env.COUNTERSIGN_TOKEN ?? devToken);
  try {
    return await work(link);
  } finally {
    await link.close();
  }
}

/** For a command that needs only the database, and has a route too. */
export function throughEither<Result>(
  byRoute: (http: Http) => Promise<Result>,
  byRows: (database: Database) => Promise<Result>,
): Promise<Result> {
  return withLink(({ http }) => (http ? byRoute(http) : withDatabase(byRows)));
}
