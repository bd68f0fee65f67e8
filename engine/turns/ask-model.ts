import { setTimeout as sleep } from 'node:timers/promises';
import type { Agent } from '../../config/agents.js';
import { ask } from '../../models/ask.js';
import type { Fault, Reply, ToolSpec } from '../../models/types.js';
import { excerpt } from '../../protocol/text.js';
import type { Transcript } from '../../store/transcript.js';
import type { LoopServices } from '../services.js';
import { buildPrompt, charsIn, shorten } from './prompt.js';

const PAUSE_MS = 500;
/** A refusal in unknown words may be about the prompt's length, but more often is not. */
const HALVINGS_ON_A_GUESS = 3;

type Answer = Fault | (Reply & { contextFrom: number });

/** The reply makes no turn, so none of its calls runs and no later prompt holds it. Only a person has it sent again. */
function refusalIn({ text, usage }: Reply): Fault {
  const message = `The model or its provider's content filter refused: ${excerpt(text) || 'it gave no reason'}`;
  return { kind: 'fault', fault: 'permanent', message, usage };
}

/**
 * Asks the model. A request that the provider refuses is sent again without the forced call, then once more as it is,
 * then with half the prompt. The provider's wording can only skip ahead. A fault that comes back is for a timer or a person.
 */
export async function askModel(
  { database: { sql }, host }: LoopServices,
  agent: Agent,
  transcript: Transcript,
  tools: ToolSpec[],
  forced: boolean,
): Promise<Answer> {
  const { model, instructions, maxOutputTokens, providerOptions } = agent;
  const signal = host.signal();
  let prompt = await buildPrompt(sql, transcript, charsIn(agent.contextTokens));
  let force = forced;
  let guesses = 0;
  for (;;) {
    const { opening, turns, contextFrom } = prompt;
    const request = { instructions, opening, turns, tools, force, maxOutputTokens, providerOptions, signal };
    const answer = await ask(model, request);
    if (answer.kind === 'reply') return answer.ending === 'refused' ? refusalIn(answer) : { ...answer, contextFrom };

    const isRefusal = answer.fault === 'permanent';
    if (force && (isRefusal || (!answer.usage && /tool.?choice/i.test(answer.message)))) {
      force = false;
    } else if (isRefusal && guesses++ === 0) {
      await sleep(PAUSE_MS, undefined, { signal });
    } else {
      const mayBeTooLong = answer.fault === 'context_overflow' || (isRefusal && guesses <= 1 + HALVINGS_ON_A_GUESS);
      const shorter = mayBeTooLong && (await shorten(sql, transcript, prompt));
      if (!shorter) return answer;
      prompt = shorter;
    }
  }
}
