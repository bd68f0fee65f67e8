import type { FinalAnswer } from '../../config/agents.js';
import { parseExactly } from '../../models/arguments.js';
import type { ProposedCall, Reply } from '../../models/types.js';
import { FINAL_ANSWER } from '../../protocol/built-ins.js';
import type { Json } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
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
const SHORTEN = 'Your answer was too long, and was cut off. Give it again, more briefly.';
const CONCLUDE = `Now give the final answer by calling ${FINAL_ANSWER}.`;

function isLastTry({ transcript }: Stage): boolean {
  // Asking for the final answer the first time is no retry.
  const latest = transcript.turns.slice(1 - TRIES);
  return latest.length === TRIES - 1 && latest.every(({ note }) => note && note !== CONCLUDE);
}

/** Why a reply holds no answer at all, and what a person can do about it. */
function lackOf({ ending, text, strayCall, calls }: Reply): { note: string; cause: string } | undefined {
  const cause = (what: string, cure: string): string => `${what}, ${TRIES} times in a row. ${cure}`;
  if (ending === 'cut_off' || Buffer.byteLength(text) > limits.outputBytes) {
    const cure = `Raise the agent's maxOutputTokens, or ask for a shorter answer. It may have ${limits.outputBytes} bytes.`;
    return { note: SHORTEN, cause: cause("The model's answer was cut off by a limit on its length", cure) };
  }
  if (strayCall) {
    const cure = 'None ran. Check that its server parses tool calls.';
    return { note: CALL_PROPERLY, cause: cause('The model wrote a call as plain text', cure) };
  }
  if (text.trim() || calls.length > 0) return undefined;
  return { note: SPEAK, cause: cause("The model's reply was empty", 'Check its server, or tell it what to do next.') };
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
  if (!isLastTry(stage)) return { calls, note, concluding: true };
  const lack = lackOf(reply);
  if (lack) return { calls, note, concluding: true, forOperator: lack.cause };
  return { calls, failure: `The model's answer did not fit the output schema (${message}), ${TRIES} times in a row.` };
}

export async function readReply(stage: Stage, reply: Reply): Promise<Reading> {
  const { finalAnswer } = stage.agent;
  if (finalAnswer && stage.offered.includes(FINAL_ANSWER)) return readConclusion(stage, reply, finalAnswer);
  if (reply.calls.length > 0) return { calls: await reviewCalls(stage, reply.calls) };

  const lack = lackOf(reply);
  // Some models fall silent when they are done, so a second silence leads to the final answer as text does.
  const silentTwice = lack?.note === SPEAK && stage.transcript.turns.at(-1)?.note === SPEAK;
  if (finalAnswer && (!lack || silentTwice)) return { calls: [], note: CONCLUDE, concluding: true };
  if (!lack) return { calls: [], output: { value: reply.text } };
  return { calls: [], note: lack.note, ...(isLastTry(stage) && { forOperator: lack.cause }) };
}
