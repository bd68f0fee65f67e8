import { setTimeout as sleep } from 'node:timers/promises';
import type { Agent } from '../../config/agents.js';
import { ask } from '../../models/ask.js';
import { cannotTake, documentsOf, filesOf, refusesFiles } from '../../models/files.js';
import type { Fault, Reply, ToolSpec } from '../../models/types.js';
import type { FileRef } from '../../protocol/files.js';
import { excerpt } from '../../protocol/text.js';
import type { Sql } from '../../store/database.js';
import { loadFile } from '../../store/files.js';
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

async function contentsOf(sql: Sql, tenant: string, files: FileRef[]): Promise<Map<string, Uint8Array>> {
  const contents = new Map<string, Uint8Array>();
  for (const sha256 of new Set(files.map((file) => file.sha256))) {
    const file = await loadFile(sql, tenant, sha256);
    if (file) contents.set(sha256, file.data);
  }
  return contents;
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
  const untaken = documentsOf(prompt).filter(({ type }) => !agent.fileTypes.includes(type));
  if (untaken.length > 0) return cannotTake(untaken, "The agent's `fileTypes` leaves them out.");
  const contents = await contentsOf(sql, transcript.task.tenant, filesOf(prompt));
  for (;;) {
    const { opening, files, turns, contextFrom } = prompt;
    const request = {
      instructions,
      opening,
      files,
      turns,
      contents,
      tools,
      force,
      maxOutputTokens,
      providerOptions,
      signal,
    };
    const answer = await ask(model, request);
    if (answer.kind === 'reply') return answer.ending === 'refused' ? refusalIn(answer) : { ...answer, contextFrom };

    const isRefusal = answer.fault === 'permanent';
    const documents = documentsOf(prompt);
    // A reply that was billed and is refused all the same has said why.
    if (isRefusal && answer.usage) return answer;
    if (documents.length > 0 && refusesFiles(answer)) return cannotTake(documents, answer.message);
    if (force && (isRefusal || (!answer.usage && /tool.?choice/i.test(answer.message)))) {
      force = false;
    } else if (isRefusal && guesses++ === 0) {
      await sleep(PAUSE_MS, undefined, { signal });
    } else if (isRefusal && documents.length > 0) {
      // A shorter prompt might pass only because it lacks the file.
      return cannotTake(documents, answer.message);
    } else {
      const mayBeTooLong = answer.fault === 'context_overflow' || (isRefusal && guesses <= 1 + HALVINGS_ON_A_GUESS);
      const shorter = mayBeTooLong && (await shorten(sql, transcript, prompt));
      if (!shorter) return answer;
      prompt = shorter;
    }
  }
}
