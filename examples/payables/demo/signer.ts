import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Decided, OpenRequest } from 'countersign';
import { money } from '../invoice.js';
import type { PaymentOrder } from '../sandbox/bank.js';
import { ask, interactive, say } from './terminal.js';

export type Sign = (requests: OpenRequest[]) => Promise<void>;

const needsCfo = ({ policy }: OpenRequest): boolean => policy.approve?.some(({ role }) => role === 'cfo') ?? false;

function show(request: OpenRequest): void {
  const payment = request.preview as PaymentOrder;
  const paper = request.files?.map(({ name }) => `, ${name}`).join('') ?? '';
  say(
    'sign',
    `${payment.reference}: ${money(payment)} to ${payment.payee}, account ${payment.account}${paper}`,
    'cyan',
  );
  for (const warning of request.warnings ?? []) say('warning', warning, 'yellow');
  if (needsCfo(request)) say('sign', `The CFO signs too. ${request.detail}`, 'cyan');
}

/** No typed answer has a capital letter. */
const IN_THE_INBOX = 'Decided in the inbox.';

function check({ counted, closed, message }: Pick<Decided, 'counted' | 'closed' | 'message'>): void {
  if (!counted && !closed && !message.includes('already signed')) throw new Error(message);
}

/** Plays the treasury desk and the CFO. In production that is the inbox or `countersign review`, and each holds their own key. */
export function signer(
  client: Pick<Client, 'decide' | 'decideAll' | 'pending'>,
  treasuryKey: string,
  cfoKey: string,
): Sign {
  const rejected = new Set<OpenRequest['businessKey']>();

  async function areUnsigned(requests: OpenRequest[]): Promise<boolean> {
    const open = await client.pending({ batch: requests[0]?.batch ?? undefined });
    const unsigned = new Set(open.flatMap(({ id, signatures }) => (signatures.length === 0 ? id : [])));
    return requests.every(({ id }) => unsigned.has(id));
  }

  /** Asks in the terminal, until one of the requests is signed in the inbox. */
  async function answerTo(requests: OpenRequest[], question: string): Promise<string> {
    if (!(await areUnsigned(requests))) return IN_THE_INBOX;
    const moot = new AbortController();
    const asking = ask(question, moot.signal).then((answer) => answer ?? 'no');
    do {
      const answer = await Promise.race([asking, sleep(500)]);
      if (answer !== undefined) return answer;
    } while (await areUnsigned(requests));
    moot.abort();
    await asking;
    return IN_THE_INBOX;
  }

  async function verdictOn(
    requests: OpenRequest[],
    question: string,
  ): Promise<'approve' | 'reject' | typeof IN_THE_INBOX> {
    while (interactive) {
      const answer = await answerTo(requests, question);
      if (answer === IN_THE_INBOX) return answer;
      if (/^y(es)?$/.test(answer)) break;
      if (/^no?$/.test(answer)) return 'reject';
    }
    return 'approve';
  }

  async function signRun(run: OpenRequest[]): Promise<void> {
    for (const [key, requests] of [
      [treasuryKey, run],
      [cfoKey, run.filter(needsCfo)],
    ] as const) {
      const receipts = requests.length > 0 ? await client.decideAll({ requests, key, verdict: 'approve' }) : [];
      receipts.forEach(check);
    }
    say('signed', `a run of ${run.length}, with one signature`, 'cyan');
  }

  async function signAlone(request: OpenRequest): Promise<void> {
    show(request);
    // A rejection ends one request, and a reminder for the same invoice has another.
    const isCopy = rejected.has(request.businessKey);
    if (isCopy) say('sign', 'You rejected this invoice, so this copy is rejected too.', 'cyan');
    const verdict = isCopy ? 'reject' : await verdictOn([request], 'Sign it? [y]es, [n]o:');
    if (verdict === IN_THE_INBOX) {
      say('sign', verdict, 'cyan');
      if (needsCfo(request)) await client.decide({ request, key: cfoKey, verdict: 'approve' });
      return;
    }
    if (verdict === 'reject') rejected.add(request.businessKey);
    for (const key of needsCfo(request) ? [treasuryKey, cfoKey] : [treasuryKey]) {
      const receipt = await client.decide({ request, key, verdict });
      if (receipt.closed) return;
      check(receipt);
    }
  }

  return async (requests) => {
    // A request with a warning is never part of a run.
    const run = requests.filter(({ warnings, businessKey }) => !warnings && !rejected.has(businessKey));
    run.forEach(show);
    const question = `Sign these ${run.length}? [y]es, or [n]o to take them one by one:`;
    const together = run.length > 0 && (await verdictOn(run, question)) === 'approve';
    if (together) await signRun(run);
    for (const request of requests) if (!together || !run.includes(request)) await signAlone(request);
  };
}
