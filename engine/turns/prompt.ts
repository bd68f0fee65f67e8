import type { ModelFile, PastTurn } from '../../models/types.js';
import { COMPACTED_HEADING, INPUT_HEADING } from '../../protocol/built-ins.js';
import { clip, excerpt } from '../../protocol/text.js';
import type { Sql } from '../../store/database.js';
import { appliedBefore, type Transcript } from '../../store/transcript.js';

// On the low side for English, which leaves room for JSON and for other languages.
const CHARS_PER_TOKEN = 3;
const SHORTEST_RESULT = 250;
const CUT = ' [Cut to fit the context. Ask for less in one turn.]';
const TWIN =
  'This call is identical to an earlier one in the same turn, so it was NOT made a second time. If you mean to do it twice, make the call again in your next turn.';

interface Prompt {
  opening: string;
  /** The files that the task began with. Like its goal, they are never compacted. */
  files: ModelFile[];
  turns: PastTurn[];
  /** The step of the first turn in the prompt. */
  contextFrom: number;
  chars: number;
}

function guidanceAfter({ requests }: Transcript, step: number): string[] {
  return requests
    .filter((request) => request.step === step && request.reason)
    .map(({ reason }) => `An operator says: ${reason}`);
}

/** Identical calls in one turn are one row and one effect, so only the first of them did anything. */
function twinOf(shown: string): string {
  return JSON.stringify({ ...JSON.parse(shown), replayed: true, message: TWIN });
}

function pastTurns(transcript: Transcript): PastTurn[] {
  const calls = new Map(transcript.calls.map((call) => [call.key, call]));
  return transcript.turns.map(({ step, content, callKeys, note }) => ({
    content,
    results: callKeys.map((key, position) => {
      const { shown, status, mutating, replayed } = calls.get(key) ?? {};
      const isTwin = shown && mutating && status === 'ok' && !replayed && callKeys.indexOf(key) < position;
      return { text: isTwin ? twinOf(shown) : (shown ?? ''), isError: status !== 'ok' && status !== 'empty' };
    }),
    files: transcript.task.files?.filter(({ call }) => call && callKeys.includes(call)),
    note: [...(note ? [note] : []), ...guidanceAfter(transcript, step)].join('\n') || undefined,
  }));
}

const sizeOfFiles = (files: ModelFile[] = []): number =>
  files.reduce((chars, { tokens }) => chars + charsIn(tokens), 0);

const sizeOf = ({ content, results, files }: PastTurn): number =>
  results.reduce((chars, { text }) => chars + text.length, JSON.stringify(content).length + sizeOfFiles(files));

async function summaryBefore(sql: Sql, transcript: Transcript, step: number): Promise<string> {
  if (step === 1) return '';
  const applied = await appliedBefore(sql, transcript.task.id, step);
  const guidance = transcript.requests.filter((request) => request.step > 0 && request.step < step && request.reason);
  const shown = new Set(transcript.calls.flatMap((call) => (call.step >= step ? call.key : [])));
  const gone = new Set(transcript.task.files?.flatMap(({ call, name }) => (call && !shown.has(call) ? name : [])));
  return [
    COMPACTED_HEADING +
      (applied.length ? 'These changes were made in them, and must not be made again:' : 'They changed nothing.'),
    ...applied.map(({ tool, label, businessKey, proposed }) =>
      businessKey ? `- ${label} (${businessKey})` : `- ${tool} ${excerpt(JSON.stringify(proposed), 300)}`,
    ),
    ...(gone.size > 0 ? [`These files were in them, and are no longer shown: ${JSON.stringify([...gone])}`] : []),
    ...guidance.map(({ reason }) => `An operator said: ${reason}`),
  ].join('\n');
}

/**
 * When the turns outgrow `maxChars`, the oldest go whole, so that calls stay paired with results. They go down to half
 * the room, so that the prompt's prefix then holds for many steps.
 */
export async function buildPrompt(sql: Sql, transcript: Transcript, maxChars: number): Promise<Prompt> {
  const { goal, input, contextFrom: from } = transcript.task;
  const task = [
    goal + (input === null ? '' : INPUT_HEADING + JSON.stringify(input)),
    ...guidanceAfter(transcript, 0),
  ].join('\n\n');
  const turns = pastTurns(transcript);
  const sizes = turns.map(sizeOf);
  const summary = await summaryBefore(sql, transcript, from);
  const files = transcript.task.files?.filter(({ call }) => !call) ?? [];
  const room = maxChars - task.length - sizeOfFiles(files) - summary.length;

  let chars = sizes.reduce((sum, size) => sum + size, 0);
  let dropped = 0;
  if (chars > room) while (dropped < turns.length - 1 && chars > room / 2) chars -= sizes[dropped++] ?? 0;
  const opening = task + (dropped ? await summaryBefore(sql, transcript, from + dropped) : summary);
  return {
    opening,
    files,
    turns: turns.slice(dropped),
    contextFrom: from + dropped,
    chars: chars + opening.length + sizeOfFiles(files),
  };
}

/** A prompt of about half the size, or nothing if it cannot shrink. Old turns go first, then the ends of results. */
export async function shorten(sql: Sql, transcript: Transcript, prompt: Prompt): Promise<Prompt | undefined> {
  if (prompt.turns.length > 1) return buildPrompt(sql, transcript, prompt.chars - 1);
  const [turn] = prompt.turns;
  const length = Math.floor(Math.max(0, ...(turn?.results ?? []).map(({ text }) => text.length)) / 2);
  if (!turn || length < SHORTEST_RESULT) return undefined;
  const results = turn.results.map((result) =>
    result.text.length > length ? { ...result, text: clip(result.text, length - CUT.length) + CUT } : result,
  );
  return { ...prompt, turns: [{ ...turn, results }] };
}

export const charsIn = (tokens: number): number => tokens * CHARS_PER_TOKEN;
