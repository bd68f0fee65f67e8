import type { Agent } from '../../config/agents.js';
import type { Tokens } from '../../models/types.js';
import { formatDuration } from '../../protocol/duration.js';
import type { Usage } from '../../protocol/task.js';
import type { Transcript } from '../../store/transcript.js';

/** The task's working time, with the last turn's calls. They ran in parallel, so only the slowest counts. */
function workSoFar({ task, calls }: Transcript): number {
  return (
    task.workingMs + calls.reduce((most, call) => (call.step === task.steps ? Math.max(most, call.workingMs) : most), 0)
  );
}

/** The task's usage after one more turn. */
export function usageAfter(transcript: Transcript, turn: Tokens & { workingMs: number }): Required<Usage> {
  const { task } = transcript;
  return {
    steps: task.steps + 1,
    tokens: task.tokens + turn.inputTokens + turn.outputTokens,
    workingMs: workSoFar(transcript) + turn.workingMs,
    inputTokens: task.inputTokens + turn.inputTokens,
    outputTokens: task.outputTokens + turn.outputTokens,
    cachedTokens: task.cachedTokens + turn.cachedTokens,
  };
}

/** Names the budget that is spent, if one is. Each retry that an operator signs grants as much again. */
export function spentBudget({ budget }: Agent, transcript: Transcript): string | undefined {
  const grants = 1 + transcript.requests.filter(({ kind, outcome }) => kind === 'budget' && outcome === 'retry').length;
  const { tokens, lostReplies } = transcript.task;
  const steps = transcript.task.steps + lostReplies;
  const workingMs = workSoFar(transcript);
  if (steps >= budget.steps * grants) return `${steps} steps`;
  if (tokens >= budget.tokens * grants) return `${tokens} tokens`;
  return workingMs >= budget.workingMs * grants ? `${formatDuration(workingMs)} of work` : undefined;
}
