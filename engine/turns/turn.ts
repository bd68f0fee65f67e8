import type { Agent } from '../../config/agents.js';
import { ask } from '../../models/ask.js';
import type { Fault, Reply, ToolSpec } from '../../models/types.js';
import { backoff } from '../../protocol/duration.js';
import { MODEL_NODE } from '../../protocol/ids.js';
import type { TurnReport } from '../../protocol/messages.js';
import { completeTask } from '../../store/ending.js';
import { openRequest } from '../../store/requests.js';
import { statusOf } from '../../store/status.js';
import { mayAct, stopTask, withTask } from '../../store/tasks.js';
import { type NewTurn, recordTurn, type Transcript } from '../../store/transcript.js';
import { RETRY_OR_ABORT } from '../requests/question.js';
import type { LoopServices } from '../services.js';
import { usageSoFar } from './budget.js';
import { toolsFor } from './offer.js';
import { buildPrompt, charsIn, shorten } from './prompt.js';
import { type Reading, readReply } from './reading.js';
import { turnReport } from './report.js';

const MAX_BACKOFF_MS = 60_000;

type Answer = Fault | (Reply & { contextFrom: number });

/** If the provider finds the prompt too long, asks again with half of it for as long as it can shrink. */
async function askWithinContext(
  { database: { sql }, host }: LoopServices,
  agent: Agent,
  transcript: Transcript,
  tools: ToolSpec[],
  force: boolean,
): Promise<Answer> {
  const { instructions, maxOutputTokens, providerOptions } = agent;
  const signal = host.signal();
  for (let prompt = await buildPrompt(sql, transcript, charsIn(agent.contextTokens)); ; ) {
    const { opening, turns, contextFrom } = prompt;
    const answer = await ask(agent.model, {
      instructions,
      opening,
      turns,
      tools,
      force,
      maxOutputTokens,
      providerOptions,
      signal,
    });
    if (answer.kind === 'reply') return { ...answer, contextFrom };
    const shorter = answer.fault === 'context_overflow' && (await shorten(sql, transcript, prompt));
    if (!shorter) return answer;
    prompt = shorter;
  }
}

async function handleFault(
  { database }: LoopServices,
  { task, now }: Transcript,
  fault: Fault,
): Promise<TurnReport | undefined> {
  const { message } = fault;
  if (fault.fault === 'transient') {
    const retryAfterMs = fault.retryAfterMs ?? backoff(now.getTime() - task.progressAt.getTime(), MAX_BACKOFF_MS);
    return { status: 'model_unavailable', retryAfterMs, detail: message };
  }
  if (fault.fault === 'auth') {
    await withTask(database, task.id, async (locked) => {
      if (mayAct(locked.task))
        await openRequest(locked, MODEL_NODE, { kind: 'auth_error', detail: message, policy: RETRY_OR_ABORT });
    });
  } else {
    await stopTask(database.sql, task.id, { code: 'model_failed', message });
  }
  return undefined;
}

async function record(
  services: LoopServices,
  taskId: string,
  turn: NewTurn,
  { output, failure }: Reading,
): Promise<TurnReport | undefined> {
  const { database } = services;
  if (!output && !failure) {
    return (await recordTurn(database.sql, taskId, turn)) ? turnReport(services, turn.calls, turn.usage) : undefined;
  }
  // With the turn, so that a task is never left with a last word and no end.
  return withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if (!(await recordTurn(sql, taskId, turn))) return undefined;
    if (failure) await stopTask(sql, taskId, { code: 'model_failed', message: failure });
    if (!output || !mayAct(task)) return undefined;
    const completed = await completeTask({ ...locked, task: { ...task, ...turn.usage } }, output.value);
    return { status: 'ended', result: await statusOf(sql, completed) };
  });
}

/** Asks the model and records its decision. Returns nothing when the rows now say what comes next. */
export async function takeTurn(
  services: LoopServices,
  agent: Agent,
  transcript: Transcript,
): Promise<TurnReport | undefined> {
  const { sql } = services.database;
  const { task, turns, calls } = transcript;
  const finalAnswer = turns.at(-1)?.concluding ? agent.finalAnswer : undefined;
  const paging = calls.some(({ paged }) => paged);
  const tools = finalAnswer ? [finalAnswer] : toolsFor(agent, task.scopes, task.offer?.tools ?? [], paging);

  const started = performance.now();
  const answer = await services.host.observeModel(task.id, agent, () =>
    askWithinContext(services, agent, transcript, tools, finalAnswer !== undefined),
  );
  services.host.signal().throwIfAborted();
  if (answer.kind === 'fault') return handleFault(services, transcript, answer);

  const before = usageSoFar(transcript);
  const usage = {
    steps: before.steps + 1,
    tokens: before.tokens + Math.round(answer.usage.inputTokens + answer.usage.outputTokens),
    workingMs: before.workingMs + Math.round(performance.now() - started),
  };
  const offered = tools.map(({ name }) => name);
  const reading = await readReply({ sql, agent, transcript, offered }, answer);
  for (const { dispatched, status } of reading.calls) if (!dispatched && status) services.host.countCall(status);
  const { content, contextFrom } = answer;
  const { note = null, concluding = false } = reading;
  const turn = { step: usage.steps, content, offered, calls: reading.calls, note, concluding, contextFrom, usage };
  return record(services, task.id, turn, reading);
}
