import type { ExecException } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { CountersignError } from '../protocol/errors.js';
import { condaBinDir, onPath, run, userCacheDir } from './install.js';

export interface Account {
  uid: number;
  gid: number;
}

interface Wanted {
  /** Who will run the server, if not this process's user. */
  account: Account | undefined;
  /** The major version that wrote the data, when there is data. */
  major: string | undefined;
}

const OLDEST_MAJOR = 15;
const CONDA_MAJOR = '18';
const DEBIAN_HOME = '/usr/lib/postgresql';
/** Root's home is closed to the account that runs the server. */
const ROOT_CACHE_DIR = '/var/cache/countersign';

/** The folder that holds `postgres` and `initdb`: an installed one, else one from conda-forge. */
export async function findPostgres({ account, major }: Wanted, onProgress?: (line: string) => void): Promise<string> {
  for (const binDir of installedBinDirs()) {
    const found = await majorOf(binDir, account);
    if (major ? found === major : Number(found) >= OLDEST_MAJOR) return binDir;
  }

  const version = major ?? CONDA_MAJOR;
  const advice = major
    ? `The existing data needs PostgreSQL ${major}: put it on PATH, or move the data folder away to start afresh.`
    : `Run \`sudo apt-get install postgresql\`, \`brew install postgresql@${version} && brew link postgresql@${version}\` or \`conda install -c conda-forge postgresql\`, or set DATABASE_URL to a server.`;
  const cacheDir = account ? ROOT_CACHE_DIR : userCacheDir();
  const binDir = await condaBinDir({ name: 'postgresql', version, cacheDir, advice }, onProgress);
  if (binDir) return binDir;
  throw new CountersignError('unavailable', `Found no PostgreSQL ${major ?? `${OLDEST_MAJOR} or later`}. ${advice}`);
}

function installedBinDirs(): string[] {
  const debianMajors = existsSync(DEBIAN_HOME) ? readdirSync(DEBIAN_HOME).sort().reverse() : [];
  return [
    ...onPath('postgres').map((path) => dirname(realpathSync(path))),
    ...debianMajors.map((major) => join(DEBIAN_HOME, major, 'bin')),
  ];
}

/** Undefined when the folder has no server that this account can run. */
async function majorOf(binDir: string, account: Account | undefined): Promise<string | undefined> {
  try {
    const { stdout } = await run(join(binDir, 'postgres'), ['--version'], { ...account, cwd: '/' });
    return /\d+/.exec(stdout)?.[0];
  } catch (error) {
    // Ctrl-C must not lead to an installation.
    if ((error as ExecException).signal === 'SIGINT') throw error;
    return undefined;
  }
}
