// One workflow for a file of direct calls. The rows say which lines are due, so it keeps nothing but what it shows.
import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  setCurrentDetails,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import type { BatchTally } from '../protocol/events.js';
import { tenantPrefixOf } from '../protocol/ids.js';
import { type Ending, FORMAT, type RunPlan, type Stretch } from '../protocol/messages.js';
import { tallyLines } from '../protocol/tally.js';
import { CANCELLED } from '../protocol/task.js';
import { codeSpan, shellWord } from '../protocol/text.js';
import { QUEUE_PATIENCE_MS, unlessUnclaimed } from './activities.js';
import { showState } from './display.js';
import { Execution } from './execution.js';

/** An activity gives up only on rows that a restore has taken away, and the next plan goes by the rows that are there. */
const PAUSE_AFTER_FAILURE_MS = 1000;

function show(tally: BatchTally, ended?: Ending): void {
  const { batch, counts, totals } = tally;
  const busy = counts.queued + counts.preparing > 0;
  const waiting = counts.asking > 0 ? 'needs_signature' : 'waiting';
  showState(ended?.status ?? (busy ? 'running' : waiting), {
    not_done:
      counts.failed + counts.cancelled + counts.refused > 0 || totals.some(({ notDone }) => Number(notDone) > 0),
  });
  const command = (words: string): string => codeSpan(`countersign ${words.replace('B', () => shellWord(batch))}`);
  const lines = [
    ...tallyLines(tally),
    ...(counts.asking > 0 ? [`To sign: ${command('review --batch B --key FILE')}`] : []),
    `To list its lines: ${command('list --batch B')}. A line that has been in doubt has a workflow of its own.`,
  ];
  setCurrentDetails([`### The run ${codeSpan(batch)}`, ...lines.map((line) => `- ${line}`)].join('\n'));
}

/** Tries the tool's queue. If no worker takes the lines there, the loop's workers note that in their rows. */
async function advance(execution: Execution, { id, tool, numbers, queue }: Stretch): Promise<void> {
  const input = { run: execution.taskId, tool, numbers };
  const naming = { activityId: id, summary: `${tool}, ${numbers.length} from line ${numbers[0]}` };
  const placing = { taskQueue: queue, scheduleToStartTimeout: QUEUE_PATIENCE_MS };
  if (queue && (await execution.execute('advanceLines', input, { ...naming, ...placing }).catch(unlessUnclaimed)))
    return;
  await execution.execute('advanceLines', input, naming);
}

async function carryOut(execution: Execution, { part, stretches = [] }: RunPlan): Promise<void> {
  const summary = `admit the calls from line ${part}`;
  const results = await Promise.allSettled([
    part !== undefined && execution.execute('admitLines', { run: execution.taskId, part }, { summary }),
    ...stretches.map((stretch) => advance(execution, stretch)),
  ]);
  const failure = results.find((result) => result.status === 'rejected');
  if (failure && !(failure.reason instanceof ActivityFailure)) throw failure.reason;
  if (failure) await sleep(PAUSE_AFTER_FAILURE_MS);
}

async function serve(execution: Execution): Promise<RunPlan> {
  for (;;) {
    // `rechecks` and `stop` are read before the activity, so a change that raced with it is not slept through.
    const { rechecks, stop } = execution;
    const input = { run: execution.taskId, cancelled: stop !== undefined };
    const plan = await execution.execute('planRun', input, { summary: 'find the lines that are due' });
    execution.display.begun = true;
    execution.stopIsInRows = input.cancelled;
    if (plan.tally) show(plan.tally, plan.ended);
    if (plan.ended) return plan;
    const changed = (): boolean => execution.rechecks !== rechecks || execution.stop !== stop;
    if (plan.stretches) await carryOut(execution, plan);
    else if (plan.afterMs === undefined) await condition(changed);
    else await condition(changed, Math.max(plan.afterMs, 1), { summary: 'until a line is due' });
  }
}

export async function paymentRun(): Promise<string[]> {
  const { workflowId } = workflowInfo();
  const execution = new Execution(workflowId, tenantPrefixOf(workflowId));
  // A cancellation interrupts no activity. It becomes a row, which lets started sends end and stops new ones.
  CancellationScope.current().cancelRequested.catch(() => execution.halt(CANCELLED));
  const { ended, tally } = await CancellationScope.nonCancellable(() => execution.host(() => serve(execution), FORMAT));
  if (ended?.error) throw ApplicationFailure.nonRetryable(ended.error.message, ended.error.code);
  if (ended?.status === 'cancelled') throw new CancelledFailure('The run was cancelled.');
  return tally ? tallyLines(tally) : [];
}
