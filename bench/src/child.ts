// Each worker, and the stand-ins, run in a process of their own. The driver calls their functions over IPC.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import { fileURLToPath } from 'node:url';

type Functions<Api> = { [Name in keyof Api]: (input: never) => unknown };
type Call = { id: number; name: string; input: never };
type Answer = { id: number; value?: unknown; error?: string };

interface Usage {
  cpuMs: number;
  rssBytes: number;
  peakRssBytes: number;
}

interface Meter {
  usage(): Usage;
  /** The JavaScript heap of the main thread, after a collection. */
  liveHeapBytes(): number;
  startProfile(): Promise<void>;
  /** Writes a CPU profile of the main thread, and returns its path. */
  saveProfile(): Promise<string>;
}

export interface Child<Api extends Functions<Api> = Record<never, never>> {
  call<Name extends keyof (Api & Meter)>(
    name: Name,
    ...input: Parameters<(Api & Meter)[Name]>
  ): Promise<Awaited<ReturnType<(Api & Meter)[Name]>>>;
  /** SIGKILL, which also rejects the calls in flight. */
  kill(): Promise<void>;
  readonly killed: boolean;
}

/** Resolves once the child has called `serve`. What it prints shows only if it ends unasked. */
export async function startChild<Api extends Functions<Api>>(
  module: URL,
  env: Record<string, string> = {},
): Promise<Child<Api>> {
  // No inherited variable may point a peer at a tracing service, or at somebody's database.
  const child = fork(module, { env, execArgv: ['--expose-gc'], silent: true });
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream?.on('data', (text) => {
      output = (output + text).slice(-4000);
    });

  const waiting = new Map<number, (answer: Answer) => void>();
  child.on('message', (answer: Answer) => waiting.get(answer.id)?.(answer));
  const closed = once(child, 'close').then(() => {
    const error = `${module.pathname} ended.\n${output}`;
    if (!child.killed) console.error(error);
    for (const [id, settle] of waiting) settle({ id, error });
  });
  const answerTo = (id: number): Promise<never> =>
    new Promise((resolve, reject) =>
      waiting.set(id, ({ value, error }) => {
        waiting.delete(id);
        if (error) reject(new Error(error));
        else resolve(value as never);
      }),
    );

  let calls = 0;
  await answerTo(calls);
  return {
    get killed() {
      return child.killed;
    },
    call(name, ...[input]) {
      child.send({ id: ++calls, name, input });
      return answerTo(calls);
    },
    kill() {
      child.kill('SIGKILL');
      return closed;
    },
  };
}

function meter(): Meter {
  // Sampled, because on Linux a child's `maxRSS` starts at its parent's size.
  let peakRssBytes = 0;
  const sample = (): number => {
    const rssBytes = process.memoryUsage.rss();
    peakRssBytes = Math.max(peakRssBytes, rssBytes);
    return rssBytes;
  };
  setInterval(sample, 100);
  const inspector = new Session();
  return {
    usage() {
      const { user, system } = process.cpuUsage();
      return { cpuMs: (user + system) / 1000, rssBytes: sample(), peakRssBytes };
    },
    liveHeapBytes() {
      global.gc?.();
      return process.memoryUsage().heapUsed;
    },
    async startProfile() {
      inspector.connect();
      await inspector.post('Profiler.enable');
      await inspector.post('Profiler.start');
    },
    async saveProfile() {
      const path = fileURLToPath(new URL(`worker-${process.pid}.cpuprofile`, import.meta.url));
      await writeFile(path, JSON.stringify((await inspector.post('Profiler.stop')).profile));
      return path;
    },
  };
}

/** The child's side. It ends with its parent. */
export function serve<Api extends Functions<Api>>(api: Api): void {
  const functions: Record<string, (input: never) => unknown> = { ...api, ...meter() };
  const answer = (message: Answer): unknown => process.send?.(message);
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
  process.on('message', async ({ id, name, input }: Call) => {
    try {
      answer({ id, value: await functions[name]?.(input) });
    } catch (error) {
      answer({ id, error: String(error) });
    }
  });
  answer({ id: 0 });
}
