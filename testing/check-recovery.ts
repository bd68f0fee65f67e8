import { type ChildProcess, fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '../client/client.js';
import type { ApproverEntry } from '../config/define.js';
import { CountersignError } from '../protocol/errors.js';
import type { Identity } from '../protocol/identity.js';
import { hasEnded, type TaskStatus } from '../protocol/task.js';
import { type Stack, testApprover } from './stack.js';

export type Fault = 'timeout' | 'crash';
const FAULTS: Fault[] = ['timeout', 'crash'];

export interface RecoveryCheck<Args> {
  stack: Stack;
  /** A config file, not an object, because the tool runs in a process that gets killed. */
  config: string;
  tool: string;
  /** Sets up one new case in the provider's sandbox, and returns the tool's arguments for it. */
  prepare(): Args | Promise<Args>;
  /** How many times the provider has carried that case out. */
  count(args: Args): number | Promise<number>;
  caller?: Partial<Identity>;
  /** The task's input, for a tool that reads `ctx.input`. */
  input?(args: Args): unknown;
}

export interface RecoveryFinding {
  fault: Fault;
  /** The call took effect once, and the ledger either knows that or is asking a person. */
  safe: boolean;
  times: number;
  /** The effect's status: `applied`, or `unknown` if it takes a person. */
  ledger: string;
}

/** What the worker process is told. */
export interface Trial {
  configFile: string;
  toolName: string;
  identity: Stack['identity'];
  operator: ApproverEntry;
  fault?: Fault;
}

const GIVE_UP_AFTER_MS = 600_000;
const WORKER_SCRIPT = join(
  dirname(createRequire(import.meta.url).resolve('countersign/testing')),
  'recovery-worker.js',
);

async function startWorker(env: Record<string, string>, trial: Trial): Promise<ChildProcess> {
  const child = fork(WORKER_SCRIPT, { env: { ...process.env, ...env }, execArgv: [], silent: true });
  for (const output of [child.stdout, child.stderr]) output?.resume();
  child.send(trial);
  const [{ error }] = await Promise.race([
    once(child, 'message'),
    once(child, 'exit').then(() => [{ error: 'It exited.' }]),
  ]);
  if (!error) return child;
  child.kill('SIGKILL');
  throw new CountersignError('invalid_config', `The worker for the check did not start. ${error}`);
}

const needsPerson = ({ waitingFor = [] }: TaskStatus<unknown>): boolean =>
  waitingFor.some(({ requestId }) => requestId);

async function tryFault<Args>(check: RecoveryCheck<Args>, fault: Fault): Promise<RecoveryFinding> {
  const { stack } = check;
  const env = { ...stack.env, COUNTERSIGN_TASK_QUEUE: `check-${randomUUID()}` };
  const trial = {
    configFile: check.config,
    toolName: check.tool,
    identity: stack.identity,
    operator: testApprover().entry,
  };
  const args = await check.prepare();
  const token = await stack.token(check.caller);
  let worker = await startWorker(env, { ...trial, fault });
  const client = createClient({ env });
  try {
    let status = await client.start({
      agent: 'checker',
      goal: JSON.stringify(args),
      input: check.input?.(args),
      token,
    });
    for (
      const deadline = Date.now() + GIVE_UP_AFTER_MS;
      !hasEnded(status) && !needsPerson(status) && Date.now() < deadline;
    ) {
      await sleep(200);
      if (worker.signalCode) worker = await startWorker(env, trial);
      status = await client.status(status);
    }
    const times = await check.count(args);
    const ledger = status.effects[0]?.status ?? 'proposed';
    if (times === 0 && hasEnded(status) && ledger !== 'applied') {
      throw new CountersignError(
        'refused',
        `The call never reached the provider: ${status.output ?? status.error?.message}`,
      );
    }
    return { fault, safe: times === 1 && (ledger === 'applied' || ledger === 'unknown'), times, ledger };
  } finally {
    worker.kill('SIGKILL');
    await client.close();
  }
}

/**
 * Shows whether a tool's `recovery` is true. The tool commits for real, twice: once its answer is lost to a timeout,
 * and once its worker is killed. Point it at a sandbox.
 */
export function checkRecovery<Args>(check: RecoveryCheck<Args>): Promise<RecoveryFinding[]> {
  return Promise.all(FAULTS.map((fault) => tryFault(check, fault)));
}
