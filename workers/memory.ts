// V8 sizes its heaps by the machine, so on a large one half of a worker is garbage that has not been collected yet.
// These settings hold for the whole process. None of them limits what a task may hold.
import { Session } from 'node:inspector/promises';
import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';

const FLAGS = [
  // A new thread would otherwise grow by hundreds of megabytes before its first full collection.
  '--initial-old-space-size=24',
  // Optimising the HTTP parser of `fetch` takes over 20 MB, which the allocator then keeps.
  '--no-wasm-tier-up',
  '--no-wasm-dynamic-tiering',
];

/**
 * `youngBytes`: both halves of the main thread's space for new objects, of which V8 would take up to 128 MB.
 * `growthPercent`: a full collection comes once the heap has grown by so much. V8 would let it grow fourfold.
 */
const TIGHT = { youngBytes: 8 * 2 ** 20, growthPercent: 20 };
/** A run keeps hundreds of lines alive at once, and in a tight heap it spends a third of its time collecting. */
const ROOMY = { youngBytes: 64 * 2 ** 20, growthPercent: 100 };
const ROOMY_FOR_MS = 10_000;
let roomyUntil = 0;

export const roomForRuns: ActivityInterceptorsFactory = ({ info: { activityType } }) => {
  if (activityType === 'admitLines' || activityType === 'advanceLines') roomyUntil = performance.now() + ROOMY_FOR_MS;
  return {};
};

/** Whoever gives Node a size for that space has taken V8's tuning in hand. */
const isTunedByUser = (): boolean =>
  [...process.execArgv, process.env.NODE_OPTIONS ?? ''].some((flags) => /semi[-_]space/.test(flags));

/** A thread that is running has its maximum already, so all that can be set is whether the space grows towards it. */
function capHeap(): void {
  let current = '';
  const adjust = (): void => {
    const { youngBytes, growthPercent } = performance.now() < roomyUntil ? ROOMY : TIGHT;
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
    const factor = young && young.space_size < 0.75 * youngBytes ? 2 : 1;
    const flags = `--semi-space-growth-factor=${factor} --heap-growing-percent=${growthPercent}`;
    if (flags !== current) setFlagsFromString(flags);
    current = flags;
  };
  adjust();
  // V8 shrinks the space of an idle worker, which must then be allowed to grow again.
  new PerformanceObserver(adjust).observe({ entryTypes: ['gc'] });
}

/** Only the inspector can ask V8 to give back the room that loading took. This opens no port. */
async function shrink(): Promise<void> {
  const session = new Session();
  session.connect();
  await session.post('HeapProfiler.collectGarbage');
  // The session must not be disconnected from within the inspector's own callback.
  setImmediate(() => session.disconnect());
}

let applied = false;

/** Call this once the modules are loaded, and before any thread starts. */
export async function keepHeapsSmall(): Promise<void> {
  if (applied || isTunedByUser()) return;
  applied = true;
  for (const flag of FLAGS) setFlagsFromString(flag);
  capHeap();
  await shrink();
}
