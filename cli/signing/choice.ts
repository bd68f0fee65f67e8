// What a person types for a choice, and what is wrong with it before it is signed. The worker checks it all again.

import { parseExactly } from '../../models/arguments.js';
import type { Choice } from '../../protocol/decision.js';
import type { Json, JsonObject } from '../../protocol/json.js';
import { type OpenRequest, rulesFor, whyNotEditable } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { usageError } from '../options.js';
import { wordFor } from './request-view.js';

/** Parses typed JSON, and refuses a number that `JSON.parse` would round, such as a long reference. */
export function asValue(text: string): Json {
  try {
    return parseExactly(text);
  } catch {
    throw usageError(
      `Expected JSON such as {"id":"tr_1"}, with no key twice, and with text and long numbers in quotes. In a shell, that is '"text"'.`,
    );
  }
}

/** `FIELD=JSON`, added to the changes so far. */
export function asChange(text: string, earlier: JsonObject = {}): JsonObject {
  const [, field, value = ''] = /^\s*([^=]*[^=\s])\s*=(.*)$/s.exec(text) ?? [];
  if (!field) throw usageError(`Expected FIELD=JSON, such as 'amount="90.00"'.`);
  if (Object.hasOwn(earlier, field)) throw usageError(`"${excerpt(field)}" is set twice.`);
  return { ...earlier, [field]: asValue(value) };
}

function wayToAnswer({ policy, editable }: OpenRequest): string {
  if (policy.answer) return '`answer` or `reject`';
  if (policy.approve) return editable ? '`approve`, `edit` or `reject`' : '`approve` or `reject`';
  const flags = Object.keys(policy).map((taken) => `--${wordFor(taken)}`);
  return `\`resolve\` with one of ${flags.join(', ')}`;
}

export async function whyMisfit(request: OpenRequest, { verdict, result, set }: Choice): Promise<string | undefined> {
  const { id, kind, answer = {} } = request;
  if (!rulesFor(request, verdict)) {
    const what = verdict === 'edit' ? 'has nothing that can be edited' : `is of the kind ${kind}`;
    return `${id} ${what}. Answer it with ${wayToAnswer(request)}.`;
  }
  if (verdict === 'edit') return whyNotEditable(request, set);
  if (verdict !== 'answer') return undefined;
  // The schema compiler is slow to load, and only an answer needs it.
  const parsed = await (await import('../../tool-registry/input/compile.js')).compileValue(answer).parse(result);
  return parsed.ok ? undefined : `The answer does not fit the question: ${parsed.problem}`;
}
