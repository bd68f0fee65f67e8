import {
  ActivityFailure,
  type ActivityOptions,
  scheduleActivity,
  scheduleLocalActivity,
  TimeoutFailure,
} from '@temporalio/workflow';
import type { Activities } from '../protocol/messages.js';
import { summaryText } from '../protocol/text.js';

export type Input<Name extends keyof Activities> = Parameters<Activities[Name]>[0];
export type Output<Name extends keyof Activities> = Awaited<ReturnType<Activities[Name]>>;
export type Naming = Pick<
  ActivityOptions,
  'activityId' | 'taskQueue' | 'scheduleToStartTimeout' | 'retry' | 'priority'
> & {
  summary: string;
};

// Retrying is always safe: an activity acts on the rows, and the ledger decides whether anything is sent.
const OPTIONS: ActivityOptions = {
  // Handlers and models have timeouts of their own. A dead worker is noticed by its heartbeat.
  startToCloseTimeout: '24h',
  heartbeatTimeout: '5s',
  retry: { initialInterval: '200ms', maximumInterval: '5s' },
};

// A model often takes ten seconds, and nothing is in doubt meanwhile, so it can do without billed heartbeats that long.
const MODEL_OPTIONS: ActivityOptions = { ...OPTIONS, heartbeatTimeout: '15s' };

export async function execute<Name extends keyof Activities>(
  name: Name,
  input: Input<Name>,
  naming: Naming,
): Promise<Output<Name>> {
  const options = {
    ...(name === 'callModel' ? MODEL_OPTIONS : OPTIONS),
    ...naming,
    summary: summaryText(naming.summary),
  };
  // Someone can complete an activity by hand with no result. The next activity goes by the rows.
  return (await scheduleActivity<Output<Name> | null>(name, [input], options)) ?? ({} as Output<Name>);
}

/**
 * Admission is tried in the worker's own process first, which spares a round trip. If that fails, the UI shows the
 * retries.
 */
export function admit(input: Input<'admit'>): Promise<Output<'admit'>> {
  const summary = 'verify the caller';
  const once = { summary, startToCloseTimeout: '3s', retry: { maximumAttempts: 1 } } as const;
  return scheduleLocalActivity<Output<'admit'>>('admit', [input], once).catch(() =>
    execute('admit', input, { summary }),
  );
}

/** How long an activity first waits on a tool's queue, which a deploy may have renamed or removed. */
export const QUEUE_PATIENCE_MS = 10_000;

/** For `.catch`: undefined if the activity's time on its queue ran out. */
export function unlessUnclaimed(error: unknown): undefined {
  if (!(error instanceof ActivityFailure && error.cause instanceof TimeoutFailure)) throw error;
}
