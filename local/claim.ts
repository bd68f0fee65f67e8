import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CountersignError } from '../protocol/errors.js';
import { birthOf } from './process.js';

/** A process that uses a data folder. On disk it is an empty file, `<role>.<pid>.<birth>`, so never half written. */
export interface Claim {
  pid: number;
  /** False once the process has ended, even if another has been given its PID. */
  isAlive(): boolean;
  remove(): void;
}

const claimsDir = (dataDir: string): string => join(dataDir, 'running');

export function addClaim(dataDir: string, role: string, pid: number): Claim {
  const name = `${role}.${pid}.${birthOf(pid) ?? 'ended'}`;
  mkdirSync(claimsDir(dataDir), { recursive: true, mode: 0o700 });
  writeFileSync(join(claimsDir(dataDir), name), '');
  return toClaim(dataDir, name);
}

export function claimsOf(dataDir: string, role: string): Claim[] {
  if (!existsSync(claimsDir(dataDir))) return [];
  return readdirSync(claimsDir(dataDir))
    .filter((name) => name.startsWith(`${role}.`))
    .map((name) => toClaim(dataDir, name));
}

/** Takes the folder for this process. Each contender writes before it looks, so two can never both win. */
export function lockDataDir(dataDir: string): Claim {
  const refusal = ({ pid }: Claim): CountersignError =>
    new CountersignError('conflict', `${dataDir} is in use by process ${pid}. Stop it, or use another folder.`);

  for (const earlier of claimsOf(dataDir, 'owner')) {
    if (earlier.isAlive()) throw refusal(earlier);
    earlier.remove();
  }
  const lock = addClaim(dataDir, 'owner', process.pid);
  const rival = claimsOf(dataDir, 'owner').find((claim) => claim.pid !== process.pid);
  if (!rival) return lock;
  lock.remove();
  throw refusal(rival);
}

function toClaim(dataDir: string, name: string): Claim {
  const [, pid, birth] = name.split('.');
  return {
    pid: Number(pid),
    isAlive: () => birth !== undefined && birthOf(Number(pid)) === birth,
    remove: () => rmSync(join(claimsDir(dataDir), name), { force: true }),
  };
}
