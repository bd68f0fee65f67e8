import type { KeyObject } from 'node:crypto';
import type { Command } from 'commander';
import type { Choice } from '../../auth/decision.js';
import { decide } from '../../client/decide.js';
import type { Link } from '../../client/link.js';
import { showRequest } from '../../client/requests.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { digestOf, type OpenRequest, type Receipt, type Verdict } from '../../protocol/request.js';
import { withLink } from '../link.js';
import { print } from '../output.js';
import { keyOption, unlockKey } from './key.js';
import { describeRequest, headline, labelled, wordFor } from './request-view.js';
import { confirm, display } from './terminal.js';

export interface SignOptions {
  key: string;
  reason?: string;
  yes?: true;
}

export interface Signed extends Omit<Receipt, 'counted'> {
  /** Null if no receipt came. The decision may have arrived, and then it can still count. */
  counted: boolean | null;
  id: string;
  verdict: Verdict;
  digest: string;
}

/** `request` must be the very object that was displayed, never one that was read again. */
async function sign(link: Link, request: OpenRequest, choice: Choice, key: KeyObject): Promise<Signed> {
  const receipt = await decide(link, { request, key, ...choice });
  return { id: request.id, verdict: choice.verdict, digest: digestOf(request), ...receipt };
}

/** For one of many: an error is this request's outcome, and must not hide what became of the others. */
export function trySign(link: Link, request: OpenRequest, choice: Choice, key: KeyObject): Promise<Signed> {
  return sign(link, request, choice, key).catch((error: unknown) => {
    const unsigned = error instanceof CountersignError && error.code === 'invalid_input';
    const receipt = { counted: unsigned ? false : null, closed: false, message: messageOf(error) };
    return { id: request.id, verdict: choice.verdict, digest: digestOf(request), ...receipt };
  });
}

export const troubleWith = ({ counted }: Signed): string => (counted === null ? 'Unconfirmed' : 'Not counted');

/** Ends a review. The exit code is 1 unless every decision counted. */
export function printDecisions(decisions: Signed[], more: object = {}): void {
  const troubled = decisions.filter(({ counted }) => !counted);
  const unconfirmed = decisions.filter(({ counted }) => counted === null).length;
  const open = decisions.filter(({ counted, closed }) => counted && !closed).length;
  print({ ...more, decisions }, [
    ...labelled(troubled.map((signed) => [troubleWith(signed), `${signed.id}: ${signed.message}`])),
    `Counted: ${decisions.length - troubled.length} of ${decisions.length}.`,
    ...(open > 0 ? [`Still open for other signers: ${open}.`] : []),
    ...(unconfirmed > 0 ? [`Unconfirmed, and may yet count: ${unconfirmed}.`] : []),
  ]);
  if (troubled.length > 0) process.exitCode = 1;
}

export function addSigning(command: Command, reasonHelp: string): Command {
  return command
    .argument('<request>', 'a request ID, as `pending` lists it')
    .addOption(keyOption())
    .option('--reason <text>', reasonHelp)
    .option('--yes', 'sign without being asked');
}

function checkVerdict({ id, kind, policy }: OpenRequest, verdict: Verdict): void {
  if (policy[verdict]) return;
  const flags = Object.keys(policy).map((taken) => `--${wordFor(taken)}`);
  const way = policy.approve ? '`approve` or `reject`' : `\`resolve\` with one of ${flags.join(', ')}`;
  throw new CountersignError('refused', `${id} is of the kind ${kind}. Answer it with ${way}.`);
}

/** Displays one request, asks, signs it and reports whether that counted. */
export async function signOne(id: string, given: Omit<Choice, 'reason'>, options: SignOptions): Promise<void> {
  const choice = { ...given, reason: options.reason };
  const key = await unlockKey(options.key);
  const signed = await withLink(async (link) => {
    const request = await showRequest(link, id);
    checkVerdict(request, choice.verdict);
    const word = wordFor(choice.verdict);
    const yours = labelled([
      ['Your verdict', `${word}: ${headline(request)}`],
      ['Your reason', choice.reason],
      ['Your result', JSON.stringify(choice.result)],
    ]);
    display([...describeRequest(request), '', ...yours]);
    await confirm(`Sign "${word}"?`, options.yes);
    return sign(link, request, choice, key);
  });
  if (!signed.counted) throw new CountersignError('refused', `The decision did not count. ${signed.message}`);
  print(signed, [signed.message]);
}
