import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { CountersignError, messageOf } from '../protocol/errors.js';

interface CondaPackage {
  name: string;
  version: string;
  cacheDir: string;
  /** How to install the package by other means. */
  advice: string;
}

export const run = promisify(execFile);

export function userCacheDir(): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'countersign');
}

/** Every copy of a program on PATH, in order. */
export function onPath(program: string): string[] {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, program))
    .filter((path) => existsSync(path));
}

/** The `bin` folder of a conda-forge package, installed on first use. Undefined when nothing can install it. */
export async function condaBinDir(
  { name, version, cacheDir, advice }: CondaPackage,
  onProgress?: (line: string) => void,
): Promise<string | undefined> {
  const link = join(cacheDir, `${name}-${version}`);
  const binDir = join(link, 'env', 'bin');
  if (existsSync(binDir)) return binDir;
  const [conda] = ['micromamba', 'mamba', 'conda'].flatMap(onPath);
  if (!conda) return undefined;

  onProgress?.(`Installing ${name} ${version} from conda-forge into ${cacheDir} (once)`);
  try {
    await install(conda, `${name}=${version}`, link);
  } catch (error) {
    // Another process may have finished first.
    if (existsSync(binDir)) return binDir;
    const message = `Could not install ${name} ${version} with ${basename(conda)}: ${causeOf(error)}. ${advice}`;
    throw new CountersignError('unavailable', message, { cause: error });
  }
  return binDir;
}

/** The end of what a failed program said, which is where chained errors keep their cause. */
export function causeOf(error: unknown): string {
  return messageOf((error as { stderr?: string }).stderr || error).slice(-300);
}

/**
 * An environment cannot be moved, so each attempt has a folder of its own, and only a finished one gets the link.
 * Attempts that overlap or are interrupted share nothing, not even downloads.
 */
async function install(conda: string, spec: string, link: string): Promise<void> {
  await mkdir(dirname(link), { recursive: true });
  const attempt = await mkdtemp(`${link}.`);
  const downloads = join(attempt, 'downloads');
  try {
    const args = ['create', '--yes', '--quiet', '--override-channels', '--channel', 'conda-forge'];
    await run(conda, [...args, '--prefix', join(attempt, 'env'), spec], {
      env: { ...process.env, CONDA_PKGS_DIRS: downloads },
    });
    await rm(downloads, { recursive: true, force: true });
    await chmod(attempt, 0o755);
    await symlink(attempt, link);
  } catch (error) {
    await rm(attempt, { recursive: true, force: true });
    throw error;
  }
}
