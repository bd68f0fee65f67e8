import type { Agent } from '../../config/agents.js';
import { formatDuration } from '../../protocol/duration.js';
import type { Usage } from '../../protocol/task.js';
import type { Transcript } from '../../store/transcript.js';

/** The task's usage with the last turn's calls in it. They ran in parallel, so the slowest counts. */
export function usageSoFar({ task, calls }: Transcript): Usage {
  const slowest = calls.reduce((most, call) => (call.step === task.steps ? Math.max(most, call.workingMs) : most), 0);
  return { steps: task.steps, tokens: task.tokens, workingMs: task.workingMs + slowest };
}

/** Names the budget that is spent, if one is. Each retry that an operator signs grants as much again. */
export function spentBudget({ budget }: Agent, transcript: Transcript): string | undefined {
  const grants = 1 + transcript.requests.filter(({ kind, outcome }) => kind === 'budget' && outcome === 'retry').length;
  const { steps, tokens, workingMs } = usageSoFar(transcript);
  if (steps >= budget.steps * grants) return `${steps} steps`;
  if (tokens >= budget.tokens * grants) return `${tokens} tokens`;
  return workingMs >= budget.workingMs * grants ? `${formatDuration(workingMs)} of work` : undefined;
}
