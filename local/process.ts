import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';

/** Linux is asked through /proc, because slim images have no `ps`. */
const HAS_PROC = process.platform === 'linux';

export type EndSignal = 'SIGINT' | 'SIGKILL';

interface Status {
  state: string | undefined;
  parent: string | undefined;
  started: string;
}

/** A digest of when the process started; undefined if it has ended, reaped or not. */
export function birthOf(pid: number): string | undefined {
  const status = statusOf(pid);
  if (!status || status.state?.startsWith('Z')) return undefined;
  return createHash('sha256').update(status.started).digest('hex').slice(0, 16);
}

/** SIGKILL takes the children too: a busy PostgreSQL backend would outlive its parent and block the next start. */
export function signalProcess(pid: number, signal: EndSignal): void {
  if (signal === 'SIGKILL') {
    // A stopped process can neither fork nor reap, so its children's PIDs stay theirs.
    send(pid, 'SIGSTOP');
    for (const other of allPids()) if (statusOf(other)?.parent === String(pid)) send(other, signal);
  }
  send(pid, signal);
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // The process ended just now, or belongs to another user. Callers watch whether it ends.
  }
}

function allPids(): number[] {
  return (HAS_PROC ? readdirSync('/proc') : ps('-A', '-o', 'pid=')).map(Number).filter(Number.isInteger);
}

function statusOf(pid: number): Status | undefined {
  try {
    return HAS_PROC ? statusFromProc(pid) : statusFromPs(pid);
  } catch {
    return undefined;
  }
}

function statusFromProc(pid: number): Status {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, parent] = fields;
  const ticksSinceBoot = fields[19];
  return { state, parent, started: `${ticksSinceBoot},${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')}` };
}

function statusFromPs(pid: number): Status {
  const [state, parent, ...date] = ps('-o', 'state=', '-o', 'ppid=', '-o', 'lstart=', '-p', String(pid));
  return { state, parent, started: date.join() };
}

function ps(...args: string[]): string[] {
  return execFileSync('/bin/ps', args, { env: { TZ: 'UTC' }, encoding: 'utf8' })
    .trim()
    .split(/\s+/);
}
