// A payment run from its file to the bank, timed in the same stages whoever makes it.
import { within } from '../../dist/protocol/bounded.js';
import { type Arena, newTask } from './arena.js';
import type { Child } from './child.js';
import type { Heard } from './contestants/countersign-worker.js';
import { type Contestant, startDbosRuns } from './contestants/index.js';
import { type CpuMs, eachProcess, meterCpu, PROCESSES } from './cpu.js';
import type { Desk } from './desk.js';
import { PAY_SIGNED, type RunLine } from './job.js';
import { timed } from './load.js';
import { figure, table } from './report.js';

export interface Batch {
  label: string;
  lines: RunLine[];
  file: string;
}

/** One way to get a file of payments approved and made. */
export interface Payer {
  name: string;
  worker: Child;
  /** The tool that its lines name. */
  tool?: string;
  /** Resolves once every payment waits for its approval. */
  prepare(batch: Batch): Promise<unknown>;
  /** Resolves once the approver can leave. */
  approve(batch: Batch): Promise<unknown>;
  /** Resolves once its own records say that all is paid, and throws if they say anything else. */
  finish(batch: Batch): Promise<unknown>;
}

export interface Stage {
  seconds: number;
  /** For each payment. */
  cpuMs: CpuMs;
}

const STAGES = {
  prepare: 'File to ready',
  approve: "The approver's wait",
  pay: 'From then to the last payment',
  finish: 'From then to the last record',
};

export interface PaymentRun {
  name: string;
  payments: number;
  /** From the file to the last payment. */
  seconds: number;
  perSecond: number;
  stages: Record<keyof typeof STAGES, Stage>;
}

export function countersignPayer(desk: Desk, ours: Contestant): Payer {
  const worker = ours.worker() as Child<Heard>;
  return {
    name: 'Countersign',
    worker,
    async prepare({ label, file }) {
      await desk.cli('run', '--file', file, '--batch', label);
      await worker.call('heard', { type: 'batch.ready', batch: label });
    },
    approve: ({ label }) => desk.cli('review', '--batch', label, '--key', desk.key, '--yes'),
    async finish({ label, lines }) {
      const { completed } = await worker.call('heard', { type: 'batch.finished', batch: label });
      if (completed !== lines.length) throw new Error(`${completed} of ${lines.length} tasks completed.`);
    },
  };
}

export async function dbosPayer(arena: Arena): Promise<Payer & AsyncDisposable> {
  const worker = await startDbosRuns(arena);
  return {
    name: 'DBOS',
    worker,
    prepare: ({ file }) => worker.call('prepare', file),
    approve: () => worker.call('approve'),
    finish: () => worker.call('finish'),
    [Symbol.asyncDispose]: worker.kill,
  };
}

export async function stageOf(
  arena: Arena,
  worker: Child,
  count: number,
  work: () => Promise<unknown>,
): Promise<Stage> {
  const cpuForEach = await meterCpu(arena, worker);
  const patienceMs = 120_000 + 100 * count;
  const seconds = (await timed(() => within(patienceMs, work))) / 1000;
  return { seconds, cpuMs: await cpuForEach(count) };
}

let batches = 0;

/** Throws unless the bank has paid each invoice exactly once. */
export async function paymentRun(
  arena: Arena,
  desk: Desk,
  payer: Payer,
  payments: number,
  untimed: Partial<Record<'whileWaiting' | 'oncePaid', (batch: Batch) => Promise<unknown>>> = {},
): Promise<PaymentRun> {
  const label = `run-${++batches}`;
  const ids = Array.from({ length: payments }, () => newTask().id);
  const lines = ids.map((id): RunLine => ({ tool: payer.tool ?? PAY_SIGNED, args: { invoiceId: id }, id }));
  const texts = lines.map((line) => JSON.stringify(line));
  const batch = { label, lines, file: await desk.write(`${label}.jsonl`, texts) };
  await arena.standIns.call('expect', ids);

  async function stage(name: keyof typeof STAGES, work: () => Promise<unknown>): Promise<Stage> {
    const measured = await stageOf(arena, payer.worker, payments, work);
    console.error(`${payer.name}, ${figure(payments)} payments. ${STAGES[name]}: ${figure(measured.seconds)} s`);
    return measured;
  }
  const prepare = await stage('prepare', () => payer.prepare(batch));
  if ((await arena.standIns.call('unpaid')) !== payments) throw new Error(`${payer.name} paid before the approval.`);
  await untimed.whileWaiting?.(batch);
  const approve = await stage('approve', () => payer.approve(batch));
  const pay = await stage('pay', () => arena.standIns.call('allPaid'));
  const finish = await stage('finish', () => payer.finish(batch));

  const paid = (await arena.standIns.call('tally')).payments;
  const wrong = ids.find((id) => paid[id] !== 1);
  if (wrong) throw new Error(`${payer.name} paid ${wrong} ${paid[wrong] ?? 0} times.`);
  await untimed.oncePaid?.(batch);
  const seconds = prepare.seconds + approve.seconds + pay.seconds;
  return {
    name: payer.name,
    payments,
    seconds,
    perSecond: payments / seconds,
    stages: { prepare, approve, pay, finish },
  };
}

export function stagesTable({ name, payments, stages }: PaymentRun, later: Record<string, Stage> = {}): string {
  const own = Object.entries(stages).map(([key, stage]) => [STAGES[key as keyof typeof STAGES], stage] as const);
  const named = [...own, ...Object.entries(later)];
  const sum = (part: (stage: Stage) => number): number => named.reduce((total, [, stage]) => total + part(stage), 0);
  const all = { seconds: sum(({ seconds }) => seconds), cpuMs: eachProcess((of) => sum(({ cpuMs }) => cpuMs[of])) };
  return table(
    `${name}, ${figure(payments)} payments: seconds, and ms of CPU a payment`,
    ['', 'Seconds', ...Object.values(PROCESSES)],
    [...named, ['In all', all] as const].map(([label, { seconds, cpuMs }]) => [
      label,
      seconds,
      ...Object.values(cpuMs),
    ]),
  );
}
