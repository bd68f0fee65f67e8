import type { FinalAnswer } from '../../config/agents.js';
import { parseExactly } from '../../models/arguments.js';
import type { ProposedCall, Reply } from '../../models/types.js';
import { FINAL_ANSWER } from '../../protocol/built-ins.js';
import type { Json } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { excerpt } from '../../protocol/text.js';
import type { NewCall } from '../../store/calls.js';
import { reviewCalls, rowFor, type Stage } from './proposals.js';

/** What a reply means for the task. With neither `output` nor `failure`, it goes on. */
export interface Reading {
  calls: NewCall[];
  note?: string;
  concluding?: boolean;
  output?: { value: Json };
  failure?: string;
  /** Why an operator must say whether it goes on. */
  forOperator?: string;
}

const TRIES = 3;
const SPEAK = 'Your reply was empty. Call a tool, or give your answer.';
const CALL_PROPERLY = 'Your call came as plain text, so nothing ran. Make it again as a tool call.';
const UNPARSED_CALLS = `The model wrote a call as plain text, ${TRIES} times in a row, and none ran. Check that its server parses tool calls.`;
const CONCLUDE = `Now give the final answer by calling ${FINAL_ANSWER}.`;

function isLastTry({ transcript }: Stage): boolean {
  // Asking for the final answer the first time is no retry.
  const latest = transcript.turns.slice(1 - TRIES);
  return latest.length === TRIES - 1 && latest.every(({ note }) => note && note !== CONCLUDE);
}

/** Asks again, unless the turns before this one have been asked again too. */
function again(stage: Stage, reading: Reading & { note: string }, problem: string): Reading {
  return isLastTry(stage) ? { calls: reading.calls, failure: `${problem}, ${TRIES} times in a row.` } : reading;
}

function jsonIn(text: string): { args: Json } | undefined {
  try {
    return { args: parseExactly(/^```(?:json)?\n([\s\S]*)```$/.exec(text.trim())?.[1] ?? text) };
  } catch {
    return undefined;
  }
}

async function readConclusion(stage: Stage, reply: Reply, finalAnswer: FinalAnswer): Promise<Reading> {
  // A provider that cannot be forced to call the tool may put the same JSON in its text.
  const written = reply.calls.length === 0 && reply.ending === 'done' ? jsonIn(reply.text) : undefined;
  const given = reply.calls.find(({ tool }) => tool === FINAL_ANSWER) ?? written;
  const parsed = given && 'args' in given ? await finalAnswer.parse(given.args) : undefined;
  const unparsed = given && 'problem' in given ? given.problem : `${FINAL_ANSWER} was not called`;
  const message = parsed && !parsed.ok ? parsed.problem : unparsed;

  const answer = (call: ProposedCall): NewCall => {
    if (call !== given) return rowFor(stage, call, { refusal: { status: 'not_offered', message: CONCLUDE } });
    return rowFor(stage, call, { refusal: parsed?.ok ? { status: 'ok' } : { status: 'invalid_args', message } });
  };
  const calls = reply.calls.map(answer);
  if (parsed?.ok) return { calls, output: parsed };
  const note = `That was no valid answer: ${message}. ${CONCLUDE}`;
  return again(
    stage,
    { calls, note, concluding: true },
    `The model's answer did not fit the output schema (${message})`,
  );
}

export async function readReply(stage: Stage, reply: Reply): Promise<Reading> {
  const { finalAnswer } = stage.agent;
  if (reply.ending === 'refused')
    return { calls: [], failure: `The model refused: ${excerpt(reply.text) || 'it gave no reason'}` };
  if (finalAnswer && stage.offered.includes(FINAL_ANSWER)) return readConclusion(stage, reply, finalAnswer);
  if (reply.calls.length > 0) return { calls: await reviewCalls(stage, reply.calls) };

  if (reply.ending === 'cut_off' || Buffer.byteLength(reply.text) > limits.outputBytes) {
    const note = 'Your answer was too long, and was cut off. Give it again, more briefly.';
    return again(stage, { calls: [], note }, "The model's answer was cut off by a limit on its length");
  }
  if (reply.strayCall)
    return { calls: [], note: CALL_PROPERLY, ...(isLastTry(stage) && { forOperator: UNPARSED_CALLS }) };
  // Some models fall silent when they are done, so a second silence leads to the final answer as text does.
  const silentBefore = stage.transcript.turns.at(-1)?.note === SPEAK;
  if (finalAnswer && (reply.text.trim() || silentBefore)) return { calls: [], note: CONCLUDE, concluding: true };
  if (reply.text.trim()) return { calls: [], output: { value: reply.text } };
  return again(stage, { calls: [], note: SPEAK }, "The model's reply was empty");
}
