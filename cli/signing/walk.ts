import type { KeyObject } from 'node:crypto';
import type { Choice } from '../../auth/decision.js';
import type { Link } from '../../client/link.js';
import { pendingRequests, type RequestFilter, showRequest } from '../../client/requests.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import type { Json } from '../../protocol/json.js';
import type { OpenRequest, Verdict } from '../../protocol/request.js';
import { describeRequest, wordFor } from './request-view.js';
import { asResult } from './result.js';
import { printDecisions, type Signed, troubleWith, trySign } from './sign.js';
import { type Ask, display, withQuestions } from './terminal.js';

// The others are typed in full: "n" must not come to mean "not applied", which frees a business key.
const SHORTENED = ['approve', 'reject', 'skip', 'quit'];

/** An empty line skips. */
async function askVerdict(ask: Ask, { policy }: OpenRequest): Promise<Verdict | 'skip' | 'quit'> {
  const answers = [...(Object.keys(policy) as Verdict[]), 'skip', 'quit'] as const;
  for (;;) {
    const typed = (await ask(`${answers.map(wordFor).join(', ')}? [skip]`)) ?? 'quit';
    const start = typed.toLowerCase().replace(/[ _]/, '-') || 'skip';
    const answer = answers.find((each) =>
      SHORTENED.includes(each) ? each.startsWith(start) : wordFor(each) === start,
    );
    if (answer) return answer;
    display(['Type one of the answers in full.']);
  }
}

async function askResult(ask: Ask): Promise<{ result?: Json } | undefined> {
  for (;;) {
    const typed = await ask("The provider's answer, as JSON (optional):");
    try {
      return typed === undefined ? undefined : { result: typed ? asResult(typed) : undefined };
    } catch (error) {
      display([messageOf(error)]);
    }
  }
}

async function askChoice(ask: Ask, request: OpenRequest): Promise<Choice | 'skip' | 'quit'> {
  const verdict = await askVerdict(ask, request);
  if (verdict === 'skip' || verdict === 'quit') return verdict;
  if (verdict === 'approve') return { verdict };
  const extra = verdict === 'applied' ? await askResult(ask) : {};
  const reason = await ask('Reason (optional):');
  return reason === undefined ? 'quit' : { verdict, reason: reason || undefined, ...extra };
}

const unlessClosed = (error: unknown): undefined => {
  if (!(error instanceof CountersignError && error.code === 'not_found')) throw error;
};

/** Oldest first. Each request is read again as its turn comes, because others sign too. */
export async function walkInbox(link: Link, filter: RequestFilter, key: KeyObject): Promise<void> {
  const decisions: Signed[] = [];
  await withQuestions(async (ask) => {
    const inbox = await pendingRequests(link, filter);
    if (inbox.length === 0) display(['No open requests.']);
    for (const [index, { id }] of inbox.entries()) {
      const request = await showRequest(link, id).catch(unlessClosed);
      display(['', `--- ${index + 1} of ${inbox.length} ---`]);
      display(request ? describeRequest(request) : [`${id} has closed meanwhile.`]);
      if (!request) continue;
      const choice = await askChoice(ask, request);
      if (choice === 'quit') return;
      if (choice === 'skip') continue;
      const signed = await trySign(link, request, choice, key);
      decisions.push(signed);
      display([signed.counted ? signed.message : `${troubleWith(signed)}. ${signed.message}`]);
    }
  });
  printDecisions(decisions);
}
