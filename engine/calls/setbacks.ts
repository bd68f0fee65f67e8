// Handlers that change nothing, and what follows when one of them, or a first send, definitely does not succeed.

import { backoff, formatDuration, parseDuration } from '../../protocol/duration.js';
import { messageOf, redact } from '../../protocol/errors.js';
import type { NewFile } from '../../protocol/files.js';
import type { JsonObject } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { type CallResult, dependsOnOthers } from '../../protocol/task.js';
import { clip, excerpt } from '../../protocol/text.js';
import { clearDelay, delayCall, finishCall } from '../../store/calls.js';
import { type Asking, openRequest } from '../../store/requests.js';
import { storable } from '../../store/results.js';
import { type Locked, mayAct, withTask } from '../../store/tasks.js';
import { compileValue } from '../../tool-registry/input/compile.js';
import { type Accepted, type Asked, isOutcome, isSuccess, type Ok, type Outcome } from '../../tool-registry/outcome.js';
import { policyOf } from '../../tool-registry/policy.js';
import { delegate } from '../children/delegate.js';
import { endUnsent } from '../gate/pass.js';
import { RETRY_OR_ABORT } from '../requests/report.js';
import { filesIn, finishWithFiles } from './files.js';
import { type Handler, invoke, type Job, waitedMs } from './invoke.js';

const TRIES_AFTER_THROW = 3;

type Setback = Exclude<Outcome, Ok<unknown> | Accepted>;

/** A tool's message, safe to store and to show the model. */
export const toolMessage = (message: unknown): string => redact(clip(String(message), 2000));

function askingFor({ question, answer, role = 'operator', expiresIn }: Asked): Asking {
  if (typeof question !== 'string' || !question.trim()) throw new Error('the question must be text and not empty');
  if (question.length > limits.reasonChars) throw new Error(`the question is over ${limits.reasonChars} characters`);
  if (typeof answer !== 'object' || answer === null) throw new Error('`answer` must be a zod schema or a JSON Schema');
  const schema = compileValue(answer).jsonSchema as JsonObject;
  if (JSON.stringify(schema).length > limits.argumentBytes)
    throw new Error(`its schema is over ${limits.argumentBytes} bytes`);
  // The answer is checked against the stored form, so that must be usable too.
  compileValue(schema);
  const { rules, expiresInMs } = policyOf('The question', 'policy', { role, expiresIn });
  return {
    kind: 'question',
    detail: question.toWellFormed(),
    answer: schema,
    policy: { answer: rules, reject: rules },
    expiresInMs,
  };
}

async function ask(locked: Locked, { call }: Job, asking: Asking): Promise<undefined> {
  if (!mayAct(locked.task)) return;
  if (call.delay) await clearDelay(locked.sql, call.key);
  await openRequest(locked, call.key, { ...asking, tool: call.tool, args: call.args });
}

/** Leaves a timer or a request in the rows, or else returns the result with which the call is to end. */
export async function handleSetback(locked: Locked, job: Job, setback: Setback): Promise<CallResult | undefined> {
  const { call, tool } = job;
  switch (setback.status) {
    case 'rate_limited':
    case 'pending': {
      const polledMs = dependsOnOthers(call.delay) ? 0 : waitedMs(job);
      const leftMs = tool.pollForMs - polledMs;
      const afterMs = parseDuration(setback.retryAfter) ?? Math.min(backoff(polledMs), leftMs);
      if (leftMs > 0 && afterMs <= tool.pollForMs) {
        await delayCall(locked.sql, call.key, { status: setback.status }, afterMs);
        return undefined;
      }
      const message = `It stays ${setback.status.replace('_', ' ')} for longer than ${formatDuration(tool.pollForMs)}. Nothing was changed.`;
      return { status: 'expired', message };
    }
    case 'auth_error': {
      const detail = `The tool's credentials were refused: ${excerpt(toolMessage(setback.message))}`;
      return ask(locked, job, { kind: 'auth_error', detail, policy: RETRY_OR_ABORT });
    }
    case 'ask': {
      if (call.mutating)
        return { status: 'failed', message: 'Nothing was done, because only a read may ask a question.' };
      let asking: Asking;
      try {
        asking = askingFor(setback);
      } catch (error) {
        return { status: 'failed', message: `Nobody was asked, because of a mistake in the tool: ${messageOf(error)}` };
      }
      return ask(locked, job, asking);
    }
    case 'delegate':
      return { status: 'failed', message: 'Nothing was done, because only a read may delegate.' };
    case 'failed':
    case 'returned':
      return { status: 'failed', message: toolMessage(setback.message) };
    case 'empty':
    case 'not_applied':
      return { status: call.mutating ? 'failed' : 'empty', message: 'Nothing was found.' };
  }
}

/**
 * Tries a read or a preview that threw a few times more, or for as long as `pollFor` if signatures would go to waste.
 */
function handleThrow(job: Job, error: string, elapsedMs: number): Promise<void> {
  const { call, tool, requests, services } = job;
  const triedMs = dependsOnOthers(call.delay) ? 0 : waitedMs(job);
  const approved = requests.some(({ outcome }) => outcome === 'approve');
  const again = approved ? triedMs < tool.pollForMs : call.throws + 1 < TRIES_AFTER_THROW;
  if (!again) return endUnsent(job, { status: 'failed', message: error }, elapsedMs);
  const afterMs = Math.max(backoff(triedMs), 250 * 4 ** Math.min(call.throws, 1));
  return delayCall(services.database.sql, call.key, { status: 'recovering', detail: excerpt(error) }, afterMs, {
    threw: true,
  });
}

/** Calls a read or a preview. Returns its data, or nothing once the setback has been dealt with. */
export async function consult(
  job: Job,
  handler: Handler,
): Promise<{ data: unknown; files?: NewFile[]; elapsedMs: number } | undefined> {
  const invoked = await invoke(job, handler);
  const { elapsedMs } = invoked;
  if ('error' in invoked) {
    await handleThrow(job, invoked.error, elapsedMs);
    return undefined;
  }
  const { value } = invoked;
  if (!isOutcome(value)) return { data: value, elapsedMs };
  if (isSuccess(value)) return { data: value.data, files: filesIn(value), elapsedMs };
  if (value.status === 'delegate' && !job.call.mutating) {
    await delegate(job, value.children, elapsedMs);
    return undefined;
  }
  const result = await withTask(job.services.database, job.task.id, (locked) => handleSetback(locked, job, value));
  if (result) await endUnsent(job, result, elapsedMs);
  return undefined;
}

export async function read(job: Job): Promise<void> {
  const answer = await consult(job, job.tool.handlers.run);
  if (!answer) return;
  const stored = storable(answer.data);
  const result =
    'data' in stored ? { status: 'ok' as const, ...stored } : { status: 'failed' as const, message: stored.problem };
  if (answer.files && 'data' in stored) return finishWithFiles(job, result, answer.files, answer.elapsedMs);
  await finishCall(job.services.database.sql, job.call.key, result, answer.elapsedMs);
}
