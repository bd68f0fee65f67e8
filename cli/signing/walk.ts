import type { KeyObject } from 'node:crypto';
import { pendingRequests, type RequestFilter, showRequest } from '../../client/calls.js';
import type { Decided } from '../../client/signing.js';
import type { Choice } from '../../protocol/decision.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import type { JsonObject } from '../../protocol/json.js';
import { type OpenRequest, type Verdict, verdictsOf } from '../../protocol/request.js';
import type { Service } from '../../service/local.js';
import { asChange, asValue, whyMisfit } from './choice.js';
import { describeRequest, wordFor } from './request-view.js';
import { checkBeforeSigning, printDecisions, troubleWith, trySign } from './sign.js';
import { type Ask, display, withPrompts } from './terminal.js';

// Only these answers may be shortened: "n" must not come to mean "not applied", which frees a business key.
const SHORTENED = ['approve', 'reject', 'skip', 'quit'];

/** An empty line skips. */
async function askVerdict(ask: Ask, request: OpenRequest): Promise<Verdict | 'skip' | 'quit'> {
  const answers = [...verdictsOf(request), 'skip', 'quit'] as const;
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

/** Asks again until what is typed can be read. Undefined for an empty line. */
async function askFor<Value>(ask: Ask, question: string, read: (typed: string) => Value): Promise<Value | undefined> {
  for (;;) {
    const typed = await ask(question);
    try {
      return typed ? read(typed) : undefined;
    } catch (error) {
      display([messageOf(error)]);
    }
  }
}

async function askChanges(ask: Ask, { editable = [] }: OpenRequest): Promise<JsonObject> {
  const question = `FIELD=JSON for ${editable.join(' or ')}, or Enter when done:`;
  for (let set: JsonObject = {}; ; ) {
    const more = await askFor(ask, question, (typed) => asChange(typed, set));
    if (!more) return set;
    set = more;
  }
}

async function askDetails(ask: Ask, request: OpenRequest, verdict: Verdict): Promise<Choice> {
  if (verdict === 'edit') return { verdict, set: await askChanges(ask, request) };
  if (verdict === 'answer') return { verdict, result: await askFor(ask, 'Your answer, as JSON:', asValue) };
  if (verdict !== 'applied') return { verdict };
  return { verdict, result: await askFor(ask, "The provider's answer, as JSON (optional):", asValue) };
}

async function askChoice(ask: Ask, request: OpenRequest): Promise<Choice | 'skip' | 'quit'> {
  for (;;) {
    const verdict = await askVerdict(ask, request);
    if (verdict === 'skip' || verdict === 'quit') return verdict;
    if (verdict === 'approve') return { verdict };
    const choice = await askDetails(ask, request, verdict);
    let problem = await whyMisfit(request, choice);
    if (!problem) {
      const reason = await ask(verdict === 'edit' ? 'Reason:' : 'Reason (optional):');
      if (reason === undefined) return 'quit';
      if (reason || verdict !== 'edit') return { ...choice, reason: reason || undefined };
      problem = 'An edit needs a reason.';
    }
    display([problem]);
  }
}

const unlessClosed = (error: unknown): undefined => {
  if (!(error instanceof CountersignError && error.code === 'not_found')) throw error;
};

/** Oldest first. Each request is read again as its turn comes, because others sign too. */
export async function walkInbox(service: Service, filter: RequestFilter, key: KeyObject): Promise<void> {
  const decisions: Decided[] = [];
  await withPrompts(async (ask) => {
    const open = await pendingRequests(service, filter);
    const barred = new Set((await checkBeforeSigning(service, key, open)).cannotSign.map(({ id }) => id));
    const inbox = open.filter(({ id }) => !barred.has(id));
    if (open.length === 0) display(['No open requests.']);
    if (inbox.length < open.length)
      display([`Left out, since your key cannot sign them: ${open.length - inbox.length}.`]);
    for (const [index, { id }] of inbox.entries()) {
      const request = await showRequest(service, id).catch(unlessClosed);
      display(['', `--- ${index + 1} of ${inbox.length} ---`]);
      display(request ? describeRequest(request) : [`${id} has closed meanwhile.`]);
      if (!request) continue;
      const choice = await askChoice(ask, request);
      if (choice === 'quit') return;
      if (choice === 'skip') continue;
      const signed = await trySign(service, request, choice, key);
      decisions.push(signed);
      display([signed.counted ? signed.message : `${troubleWith(signed)}. ${signed.message}`]);
    }
  });
  printDecisions(decisions);
}
