import type { Worker } from '../workers/worker.js';

const INTERRUPTED = 130;
/** Under `npx`, one Ctrl-C arrives twice: from the terminal and from npm. */
const ECHO_MS = 250;

export interface Stopping {
  readonly asked: boolean;
  whenAsked: Promise<void>;
}

/** Takes over Ctrl-C and SIGTERM. The first asks for a clean stop, and a later Ctrl-C ends the process at once. */
export function listenForStop(announce: () => void): Stopping {
  let askedAt: number | undefined;
  const whenAsked = new Promise<void>((resolve) => {
    const hear = (signal: NodeJS.Signals): void => {
      if (askedAt === undefined) announce();
      askedAt ??= Date.now();
      if (signal === 'SIGINT' && Date.now() - askedAt > ECHO_MS) process.exit(INTERRUPTED);
      resolve();
    };
    process.on('SIGINT', hear).on('SIGTERM', hear);
  });
  return {
    whenAsked,
    get asked() {
      return askedAt !== undefined;
    },
  };
}

/** Resolves once the worker, if there is one, has drained. */
export async function serveUntil({ whenAsked }: Stopping, worker?: Worker): Promise<void> {
  // A signal handler alone does not keep a process alive.
  const alive = setInterval(() => {}, 60_000);
  await Promise.race([whenAsked, worker?.run() ?? whenAsked]).finally(() => clearInterval(alive));
  await worker?.shutdown();
}
