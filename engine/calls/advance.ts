// One step for one call. Every step ends in a changed row, and the report is read from the rows afterwards.
import { hashOf } from '../../protocol/hash.js';
import type { CallResult } from '../../protocol/task.js';
import type { CallRows } from '../../store/call-rows.js';
import { delayCall } from '../../store/calls.js';
import { isUnsettled, type LedgerRow, recordFailure } from '../../store/ledger.js';
import { closeRequest, openRequest, type Request } from '../../store/requests.js';
import { mayAct, withTask } from '../../store/tasks.js';
import { hasScopes, type Tool } from '../../tool-registry/catalog.js';
import { RETRY_OR_ABORT } from '../requests/question.js';
import type { Services } from '../services.js';
import { factsOf } from './facts.js';
import { EXPIRED, passGate } from './gate.js';
import type { Handler, Job } from './invoke.js';
import { consult, read } from './read.js';
import { askWhatHappened, recover } from './recover.js';
import { claimAndSend } from './send.js';
import { refuse } from './setbacks.js';

/** The result that a closed request gives its call, if it gives one. */
function answerOf({ kind, outcome, reason }: Request): CallResult | undefined {
  if (kind === 'loop')
    return { status: 'loop_detected', message: 'This call repeats earlier ones, and was not run again.' };
  if (kind !== 'approval' || outcome === 'approve') return undefined;
  if (outcome === 'reject')
    return { status: 'rejected', message: `An approver rejected this: ${reason ?? 'no reason was given.'}` };
  return EXPIRED;
}

/** The config may have changed since the model made the call. */
async function whyUnfit(tool: Tool, { task, call, requests }: CallRows): Promise<CallResult | undefined> {
  if (!hasScopes(tool, task.scopes))
    return { status: 'forbidden', message: 'The caller is not allowed to use this tool.' };
  const changed = tool.fingerprint !== call.definition;
  // A refinement is not in the fingerprint, so a call that has waited is checked again in any case.
  if (!changed && requests.length === 0 && !call.delay) return undefined;
  const parsed = await tool.input.parse(call.proposed, task);
  if (!parsed.ok) return { status: 'invalid_args', message: parsed.problem };
  const alike = hashOf(parsed.args) === call.argsHash && call.mutating === (tool.effect !== 'read');
  return changed && !alike
    ? { status: 'invalid_args', message: 'The tool has changed. Nothing was done: call it again.' }
    : undefined;
}

async function mutate(job: Job): Promise<void> {
  const { preview } = job.tool.handlers;
  const previewed = preview ? await consult(job, preview as Handler) : { data: null };
  if (!previewed) return;
  const facts = await factsOf(job, previewed.data);
  if ('refusal' in facts) return refuse(job.services, job, facts.refusal);
  await claimAndSend(job, facts.preview, (locked) => passGate(locked, job, facts));
}

async function settleEffect(
  services: Services,
  rows: CallRows,
  effect: LedgerRow,
  tool: Tool | undefined,
): Promise<void> {
  const { database } = services;
  if (effect.state === 'in_flight') {
    const lost = 'The worker that sent it was lost before it could say how that ended.';
    await withTask(database, rows.task.id, (locked) => recordFailure(locked, effect, 'unknown', lost));
  } else if (tool) await recover({ ...rows, services, tool }, effect);
  else {
    await withTask(database, rows.task.id, async (locked) => {
      await askWhatHappened(locked, rows, effect);
      await delayCall(locked.sql, effect.key, { status: 'recovering' }, null);
    });
  }
}

export async function advance(services: Services, rows: CallRows): Promise<void> {
  const { task, call, effect, requests } = rows;
  const { database, catalog, agents } = services;
  if (effect && isUnsettled(effect)) return settleEffect(services, rows, effect, catalog.get(call.tool));

  const request = requests.at(-1);
  // An open request only gets here at its deadline.
  if (request && !request.outcome)
    return withTask(database, task.id, (locked) => closeRequest(locked, call.key, { outcome: 'expired' }));
  const answer = request && answerOf(request);
  if (answer) return refuse(services, rows, answer);

  if (call.looping) {
    const detail = `The model keeps making this call without progress: ${call.label}`;
    const asking = { kind: 'loop', detail, tool: call.tool, args: call.args, policy: RETRY_OR_ABORT } as const;
    return withTask(
      database,
      task.id,
      async (locked) => void (mayAct(locked.task) && (await openRequest(locked, call.key, asking))),
    );
  }

  const tool = agents.get(task.agent)?.tools.get(call.tool);
  if (!tool)
    return refuse(services, rows, {
      status: 'not_offered',
      message: 'This tool is no longer available. Nothing was done.',
    });
  const unfit = await whyUnfit(tool, rows);
  if (unfit) return refuse(services, rows, unfit);
  const job = { ...rows, services, tool };
  await (tool.effect === 'read' ? read(job) : mutate(job));
}
