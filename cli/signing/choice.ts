// What can be told to be wrong with a choice before it is signed. The worker checks it all again.
import type { Choice } from '../../auth/decision.js';
import { type OpenRequest, rulesFor } from '../../protocol/request.js';
import { wordFor } from './request-view.js';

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
  // These load much that the other verdicts do without.
  if (verdict === 'edit') return (await import('../../engine/requests/edit.js')).whyNotEditable(request, set);
  if (verdict !== 'answer') return undefined;
  const parsed = await (await import('../../tool-registry/input/compile.js')).compileValue(answer).parse(result);
  return parsed.ok ? undefined : `The answer does not fit the question: ${parsed.problem}`;
}
