import type { KeyObject } from 'node:crypto';
import type { Command } from 'commander';
import { keyIdOf } from '../../auth/approver-keys.js';
import { showRequest } from '../../client/calls.js';
import { type Decided, decide, receiptOfError } from '../../client/signing.js';
import type { Choice } from '../../protocol/decision.js';
import { CountersignError } from '../../protocol/errors.js';
import { digestOf, type OpenRequest, type Verdict } from '../../protocol/request.js';
import type { Service } from '../../service/local.js';
import type { Output } from '../../service/table.js';
import { print } from '../output.js';
import { withService } from '../service.js';
import { whyMisfit } from './choice.js';
import { keyOption, unlockKey } from './key.js';
import { describeChoice, describeRequest, labelled, wordFor } from './request-view.js';
import { confirm, display } from './terminal.js';

export interface SignOptions {
  key: string;
  reason?: string;
  yes?: true;
}

/** What the service can tell a signer beforehand. */
export type Preflight = Output<'checkSigning'>;

/** With no verdict, a key can sign a request if it can give any of its verdicts. */
export const checkBeforeSigning = (
  service: Service,
  key: KeyObject,
  requests: OpenRequest[],
  verdict?: Verdict,
): Promise<Preflight> =>
  service.call('checkSigning', { keyId: keyIdOf(key), verdict, requests: requests.map(({ id }) => id) });

/** `request` must be the very object that was displayed, never one that was read again. */
async function sign(service: Service, request: OpenRequest, choice: Choice, key: KeyObject): Promise<Decided> {
  const receipt = await decide(service, { request, key, ...choice });
  return { id: request.id, verdict: choice.verdict, digest: digestOf(request), ...receipt };
}

/**
 * Signs one of many requests. An error becomes this request's outcome, so that it does not hide what became of the
 * others.
 */
export function trySign(service: Service, request: OpenRequest, choice: Choice, key: KeyObject): Promise<Decided> {
  return sign(service, request, choice, key).catch((error: unknown) => {
    return { id: request.id, verdict: choice.verdict, digest: digestOf(request), ...receiptOfError(error) };
  });
}

export const troubleWith = ({ counted }: Decided): string => (counted === null ? 'Unconfirmed' : 'Not counted');

export function decisionLines(decisions: Decided[]): string[] {
  const troubled = decisions.filter(({ counted }) => !counted);
  const unconfirmed = decisions.filter(({ counted }) => counted === null).length;
  const open = decisions.filter(({ counted, closed }) => counted && !closed).length;
  return [
    ...labelled(troubled.map((signed) => [troubleWith(signed), `${signed.id}: ${signed.message}`])),
    `Counted: ${decisions.length - troubled.length} of ${decisions.length}.`,
    ...(open > 0 ? [`Still open for other signers: ${open}.`] : []),
    ...(unconfirmed > 0 ? [`Unconfirmed, and may yet count: ${unconfirmed}.`] : []),
  ];
}

/** Ends a review. The exit code is 1 unless every decision counted. */
export function printDecisions(decisions: Decided[], more: object = {}, moreLines: string[] = []): void {
  print({ ...more, decisions }, [...decisionLines(decisions), ...moreLines]);
  if (decisions.some(({ counted }) => !counted)) process.exitCode = 1;
}

export function addSigning(command: Command, reasonHelp: string, argument = '<request>'): Command {
  return command
    .argument(argument, 'a request ID, as `pending` lists it')
    .addOption(keyOption())
    .option('--reason <text>', reasonHelp)
    .option('--yes', 'sign without being asked');
}

export async function checkChoice(request: OpenRequest, choice: Choice): Promise<void> {
  const problem = await whyMisfit(request, choice);
  if (problem) throw new CountersignError('refused', problem);
}

/** Displays one request, asks, signs it and reports whether that counted. */
export async function signOne(id: string, given: Omit<Choice, 'reason'>, options: SignOptions): Promise<void> {
  const choice = { ...given, reason: options.reason };
  const key = await unlockKey(options.key);
  const signed = await withService(async (service) => {
    const request = await showRequest(service, id);
    await checkChoice(request, choice);
    display([...describeRequest(request), '', ...describeChoice(request, choice)]);
    await confirm(`Sign "${wordFor(choice.verdict)}"?`, options.yes);
    return sign(service, request, choice, key);
  });
  if (!signed.counted) throw new CountersignError('refused', `The decision did not count. ${signed.message}`);
  print(signed, [signed.message]);
}
