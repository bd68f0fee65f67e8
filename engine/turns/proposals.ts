import type { Agent } from '../../config/agents.js';
import type { ProposedCall } from '../../models/types.js';
import { FIND_TOOLS, READ_RESULT } from '../../protocol/built-ins.js';
import { hashOf } from '../../protocol/hash.js';
import { stepKey } from '../../protocol/ids.js';
import type { JsonObject } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import type { CallResult } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { NewCall } from '../../store/calls.js';
import type { Sql } from '../../store/database.js';
import { type Shown, show, showPage } from '../../store/results.js';
import { compactedCalls, type SeenCall, type Transcript } from '../../store/transcript.js';
import { hasScopes } from '../../tool-registry/catalog.js';
import { labelOf } from '../label.js';
import type { Services } from '../services.js';
import { BUILT_INS } from './offer.js';

type Fingerprinted = Pick<SeenCall, 'tool' | 'argsHash'>;

const fingerprint = ({ tool, argsHash }: Fingerprinted): string => `${tool} ${argsHash}`;

/**
 * Tells whether a call would be made more than `maxRepeats` times with no progress in between, which also catches
 * cycles. Progress is a write that this task has not made before, or an operator's guidance.
 */
function loopDetector(earlier: SeenCall[], maxRepeats: number): (call: Fingerprinted) => boolean {
  const written = new Set<string>();
  const repeats = new Map<string, number>();
  for (const call of earlier) {
    const seen = fingerprint(call);
    const newWrite = call.mutating && call.status === 'ok' && !call.replayed && !written.has(seen);
    if (newWrite) written.add(seen);
    if (newWrite || call.status === 'loop_detected') repeats.clear();
    if (call.status !== 'loop_detected') repeats.set(seen, (repeats.get(seen) ?? 0) + 1);
  }
  return (call) => (repeats.get(fingerprint(call)) ?? 0) >= maxRepeats;
}

export interface Stage {
  sql: Sql;
  agent: Agent;
  catalog: Services['catalog'];
  transcript: Transcript;
  offered: string[];
}

const COMPACTED_CALLS_REMEMBERED = 200;

type Verdict = { args: JsonObject; dropped: string[] } | { refusal: CallResult; dropped?: string[] };

async function validate({ agent, transcript, offered }: Stage, call: ProposedCall, position: number): Promise<Verdict> {
  const { task } = transcript;
  const own = agent.tools.get(call.tool);
  if (position >= limits.callsPerTurn) {
    return {
      refusal: {
        status: 'limit_exceeded',
        message: `A turn may make ${limits.callsPerTurn} calls. Make this one in the next.`,
      },
    };
  }
  if (own && !hasScopes(own, task.scopes)) {
    return { refusal: { status: 'forbidden', message: 'The caller is not allowed to use this tool.' } };
  }
  // Searching and paging change nothing, so they work even when they were not offered.
  const tool = BUILT_INS.get(call.tool) ?? (offered.includes(call.tool) ? own : undefined);
  if (!tool) {
    const wayOn = offered.includes(FIND_TOOLS) ? `Call ${FIND_TOOLS} to bring it in, or use` : 'Use';
    return {
      refusal: {
        status: 'not_offered',
        message: `This tool is not on offer now. ${wayOn} one of: ${offered.join(', ')}.`,
      },
    };
  }
  if ('problem' in call) return { refusal: { status: 'invalid_args', message: call.problem } };
  const parsed = await tool.input.parse(call.args, { tenant: task.tenant, subject: task.subject, scopes: task.scopes });
  return parsed.ok ? parsed : { refusal: { status: 'invalid_args', message: parsed.problem }, dropped: parsed.dropped };
}

/** The row for one of the model's calls, with its result already if `refusal` is given. */
export function rowFor({ agent, catalog, transcript: { task } }: Stage, call: ProposedCall, verdict: Verdict): NewCall {
  // A payment that was asked for is reported, even if this agent does not have its tool.
  const tool = agent.tools.get(call.tool) ?? catalog.get(call.tool);
  const name = excerpt(call.tool, 128);
  const args = 'args' in verdict ? verdict.args : null;
  const proposed = 'args' in call ? call.args : excerpt(call.rawArguments, 2000);
  // A refused call has no parsed arguments, but its repeats must still be told from other calls.
  const argsHash = hashOf('args' in verdict ? args : [verdict.refusal.status, JSON.stringify(proposed)]);
  const key = stepKey(task.id, name, task.steps + 1, argsHash);
  const result = 'refusal' in verdict ? show(key, verdict.refusal) : undefined;
  return {
    key,
    step: task.steps + 1,
    tool: name,
    label: labelOf(name, proposed),
    mutating: tool !== undefined && tool.effect !== 'read',
    dispatched: tool !== undefined && !result,
    looping: false,
    definition: tool?.fingerprint ?? null,
    proposed,
    args,
    argsHash,
    droppedIdentity: verdict.dropped ?? [],
    status: result?.status ?? null,
    shown: result?.shown ?? null,
  };
}

async function page({ sql, transcript }: Stage, { key, args }: NewCall): Promise<Pick<Shown, 'status' | 'shown'>> {
  const { status, shown } =
    (await showPage(sql, transcript.task.id, String(args?.id), Number(args?.offset))) ??
    show(key, { status: 'failed', message: 'No long result has this id.' });
  return { status, shown };
}

/** Turns the model's calls into rows. Arguments are parsed here, once: what is stored is what is signed and run. */
export async function reviewCalls(stage: Stage, calls: ProposedCall[]): Promise<NewCall[]> {
  const { sql, transcript, agent } = stage;
  // A model that has lost sight of its calls is the likeliest to repeat them.
  const forgotten = await compactedCalls(sql, transcript.task, COMPACTED_CALLS_REMEMBERED);
  const loops = loopDetector([...forgotten, ...transcript.calls], agent.maxRepeats);
  return Promise.all(
    calls.map(async (call, position) => {
      const row = rowFor(stage, call, await validate(stage, call, position));
      if (position >= limits.callsPerTurn) return row;
      // Whatever else it is, a looping call goes to a person first, and its result is their answer.
      if (loops(row)) return { ...row, looping: true, dispatched: true, status: null, shown: null };
      return row.tool === READ_RESULT && row.args ? { ...row, ...(await page(stage, row)) } : row;
    }),
  );
}
