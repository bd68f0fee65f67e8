import type { Agent } from '../../config/agents.js';
import type { Fault } from '../../models/types.js';
import { within } from '../../protocol/bounded.js';
import { FIND_TOOLS } from '../../protocol/built-ins.js';
import { backoff } from '../../protocol/duration.js';
import { messageOf } from '../../protocol/errors.js';
import { MODEL_NODE } from '../../protocol/ids.js';
import type { Stop } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { effectOf, type NewCall } from '../../store/calls.js';
import { completeTask } from '../../store/ending.js';
import { openRequest } from '../../store/requests.js';
import { effectsOfTask, statusOf } from '../../store/status.js';
import { delayTask, type Locked, mayAct, type Task, withTask } from '../../store/tasks.js';
import { type NewTurn, recordLostReply, recordTurn, type Transcript } from '../../store/transcript.js';
import { toolMessage } from '../calls/setbacks.js';
import type { Turn, TurnReport } from '../reports.js';
import { RETRY_OR_ABORT } from '../requests/report.js';
import { type LoopServices, refTo, type Services } from '../services.js';
import { failTask } from '../settlement/undo.js';
import { askModel } from './ask-model.js';
import { usageAfter } from './budget.js';
import { toolsFor } from './offer.js';
import { type Reading, readReply } from './reading.js';

const MAX_BACKOFF_MS = 60_000;
const VERIFY_TIMEOUT_MS = 30_000;

/** A recorded turn as the workflow needs it. Identical calls become one. */
export function turnReport(services: Services, rows: NewCall[]): Turn {
  const calls = [...new Map(rows.map((call) => [call.key, call])).values()];
  const refused = calls
    .filter(({ mutating, dispatched }) => mutating && !dispatched)
    .map((call) => effectOf({ ...call, businessKey: null, amount: null, replayed: false }, null));
  return {
    status: 'proposed',
    calls: calls.filter(({ dispatched }) => dispatched).map((call) => refTo(services, call)),
    ...(refused.length > 0 && { refused }),
    ...(calls.some(({ tool, args, looping }) => tool === FIND_TOOLS && args && !looping) && { retrieve: true }),
  };
}

async function askOperator(locked: Locked, detail: string): Promise<void> {
  if (mayAct(locked.task))
    await openRequest(locked, MODEL_NODE, { kind: 'auth_error', detail, policy: RETRY_OR_ABORT });
}

/** No fault of a model ends a task: either the fault passes, or a person decides. */
async function handleFault(
  { database }: LoopServices,
  { task, now }: Transcript,
  { fault, message, retryAfterMs, usage }: Fault,
  workingMs: number,
): Promise<TurnReport | undefined> {
  if (usage) await recordLostReply(database.sql, task.id, { ...usage, workingMs });
  if (fault === 'transient') {
    const waitMs = retryAfterMs ?? backoff(now.getTime() - task.progressAt.getTime(), MAX_BACKOFF_MS);
    const pause = {
      status: 'model_unavailable',
      label: `ask the model, step ${task.steps + 1}`,
      detail: message,
    } as const;
    await delayTask(database.sql, task.id, pause, waitMs);
    return { ...pause, retryAfterMs: waitMs };
  }
  await withTask(database, task.id, (locked) => askOperator(locked, message));
  return undefined;
}

type Ending = Omit<Reading, 'failure'> & { stop?: Stop };

/** An answer is judged before it is recorded. A `verify` that cannot tell must neither pass a task nor undo it. */
async function judged({ database }: LoopServices, { verify }: Agent, task: Task, reading: Reading): Promise<Ending> {
  const { output, failure, ...rest } = reading;
  if (failure) return { ...rest, stop: { code: 'model_failed', message: failure } };
  if (!output || !verify) return reading;
  const effects = await effectsOfTask(database.sql, task.id, null);
  try {
    const judging = structuredClone({ input: task.input ?? undefined, output: output.value, effects });
    const message: unknown = await within(VERIFY_TIMEOUT_MS, async () => verify(judging));
    if (message === undefined || message === null) return reading;
    if (typeof message !== 'string' || !message.trim()) throw new Error('it must return a message, or undefined');
    return { ...rest, stop: { code: 'unverified', message: excerpt(toolMessage(message), 2000) } };
  } catch (error) {
    const forOperator = `The agent's \`verify\` failed, so nobody knows whether the task is done: ${excerpt(messageOf(error))}`;
    return { ...rest, note: 'Your answer could not be checked. Give it again.', forOperator };
  }
}

async function record(
  services: LoopServices,
  taskId: string,
  turn: NewTurn,
  { output, stop, forOperator }: Ending,
): Promise<TurnReport | undefined> {
  const { database } = services;
  if (!output && !stop && !forOperator) {
    return (await recordTurn(database.sql, taskId, turn)) ? turnReport(services, turn.calls) : undefined;
  }
  // The end is written in one transaction with the turn, so that a task is never left with a last word and no end.
  return withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if (!(await recordTurn(sql, taskId, turn))) return undefined;
    if (stop) await failTask(locked, services, stop);
    const after = { ...locked, task: { ...task, ...turn.usage } };
    if (forOperator) await askOperator(after, forOperator);
    if (!output || !mayAct(task)) return undefined;
    const completed = await completeTask(after, output.value);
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
    askModel(services, agent, transcript, tools, finalAnswer !== undefined),
  );
  services.host.signal().throwIfAborted();
  const workingMs = Math.round(performance.now() - started);
  if (answer.kind === 'fault') return handleFault(services, transcript, answer, workingMs);
  if (answer.warning) services.log.warn({ taskId: task.id, agent: agent.name }, answer.warning);

  const usage = usageAfter(transcript, { ...answer.usage, workingMs });
  const offered = tools.map(({ name }) => name);
  const reading = await judged(
    services,
    agent,
    task,
    await readReply({ sql, agent, catalog: services.catalog, transcript, offered }, answer),
  );
  for (const { dispatched, status } of reading.calls) if (!dispatched && status) services.host.countCall(status);
  const { content, contextFrom } = answer;
  const { note = null, concluding = false } = reading;
  const turn = { step: usage.steps, content, offered, calls: reading.calls, note, concluding, contextFrom, usage };
  return record(services, task.id, turn, reading);
}
