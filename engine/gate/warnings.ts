// What a signer must weigh first. A batch never signs a request that has a warning, and a new one voids a signature.
import { canonicalJson } from '../../protocol/hash.js';
import { isObject } from '../../protocol/json.js';
import { formatMoney, type Money } from '../../protocol/money.js';
import { caselessKey } from '../../protocol/names.js';
import { keysOf } from '../../protocol/particulars.js';
import type { RequestBody } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import type { Memory, Rejection, Release, Sharer } from '../../store/business-keys.js';
import { keysInCommon, nameKeys, placesOfKeys } from './key-lists.js';
import { holds } from './keys.js';
import type { Candidate } from './snapshot.js';

export interface Warning {
  text: string;
  /** The call takes a signature even if no policy asks for one. */
  mustSign: boolean;
}

const MOST_OF_A_KIND = 10;

const because = (reason: string | null): string => (reason ? `: ${excerpt(String(reason))}` : '.');

/** The text names the request, so that a later rejection makes a new warning. `released` does the same with a time. */
const rejected = ({ name, requestId, reason }: Rejection, what = 'this business key'): string =>
  `${name} rejected ${what} in ${requestId}${because(reason)}`;

function released({ taskId, returned, contradicted, reason, at }: Release, what = 'this'): Warning[] {
  const text = `${taskId} did ${what} before, and it ${returned ? 'came back' : 'was released'} at ${at.toISOString()}`;
  const doubt = "That is contradicted, so it may still stand. Check the bank's statement.";
  return [
    { text: text + because(reason), mustSign: returned },
    ...(contradicted ? [{ text: doubt, mustSign: true }] : []),
  ];
}

/** Newest first, the sharers that were the latest to be rejected, or released, on any of the call's keys. */
function latest({ sharers, particulars }: Candidate, part: keyof Memory): { sharer: Sharer; keys: string[] }[] {
  const timeOf = (sharer: Sharer): number => sharer[part]?.at.getTime() ?? 0;
  const newestFirst = sharers.filter((sharer) => sharer[part]).sort((a, b) => timeOf(b) - timeOf(a));
  const named = new Set<string>();
  return newestFirst.flatMap((sharer) => {
    const keys = keysInCommon(particulars, [sharer], caselessKey).filter((key) => !named.has(key));
    for (const key of keys) named.add(key);
    return keys.length > 0 ? { sharer, keys } : [];
  });
}

function ofRejections(candidate: Candidate): Warning[] {
  const lastAsked = new Map<string, Date>();
  for (const sharer of candidate.sharers) {
    const { askedAt } = sharer;
    if (!askedAt) continue;
    for (const key of keysInCommon(candidate.particulars, [sharer], caselessKey))
      if (askedAt > (lastAsked.get(key) ?? 0)) lastAsked.set(key, askedAt);
  }
  return latest(candidate, 'rejection').flatMap(({ sharer: { rejection }, keys }) => {
    if (!rejection) return [];
    // Only a request that opened after the rejection has shown it to its signers.
    const isCleared = (key: string): boolean => (lastAsked.get(key) ?? 0) > rejection.at;
    const text = rejected(rejection, candidate.particulars.businessKeys && nameKeys(keys));
    return { text, mustSign: !keys.every(isCleared) };
  });
}

function ofReleases(candidate: Candidate): Warning[] {
  const mustSign = candidate.sharers.some(({ release }) => release?.returned || release?.contradicted);
  return latest(candidate, 'release')
    .flatMap(({ sharer: { release }, keys }) =>
      release ? released(release, candidate.particulars.businessKeys && nameKeys(keys)) : [],
    )
    .map(({ text }) => ({ text, mustSign }));
}

function ofRepeat({ repeat }: Candidate): Warning[] {
  return [
    ...(repeat?.rejection ? [{ text: rejected(repeat.rejection, 'this very call'), mustSign: true }] : []),
    ...(repeat?.release ? released(repeat.release) : []),
  ];
}

/** A holder of the very same key never lets a call get this far. */
function ofLetterCase({ sharers, particulars }: Candidate): Warning[] {
  return sharers.filter(holds).map((holder) => {
    const own = nameKeys(keysInCommon(particulars, [holder], caselessKey));
    const held = nameKeys(keysInCommon(holder, [particulars], caselessKey));
    return {
      text: `The business key ${own} differs only in letter case from ${held}, which ${holder.taskId} holds.`,
      mustSign: true,
    };
  });
}

/** An invoice that is listed in two spellings may be in the amount twice. */
function ofTwins({ particulars }: Candidate): Warning[] {
  const keys = keysOf(particulars);
  return [...placesOfKeys(particulars, caselessKey).values()]
    .filter((places) => places.length > 1)
    .map((places) => ({
      text: `Its business keys ${nameKeys(places.map((place) => keys[place] as string))} differ only in letter case.`,
      mustSign: true,
    }));
}

/** The first text stays the same when a payment in doubt is applied, so that this voids no signature. */
function ofAccount({ accounts, particulars: { payee, account = '' } }: Candidate): Warning[] {
  const other = accounts?.lastAccount ?? accounts?.accountInDoubt;
  if (!other || accounts?.vouched) return [];
  return [
    `${payee} was last paid at ${excerpt(other)}, and never at ${excerpt(account)}.`,
    ...(accounts?.lastAccount
      ? []
      : [`The payment to ${excerpt(other)} is not confirmed yet, so check both accounts.`]),
  ].map((text) => ({ text, mustSign: true }));
}

/** What the ledger knows against a call. Warnings that are too many to show still make the call take a signature. */
export function warningsOn(candidate: Candidate): { texts: string[]; mustSign: boolean } {
  const { mustSign: ofUndo } = candidate.task;
  const kinds = [ofRejections, ofReleases, ofRepeat, ofLetterCase, ofTwins, ofAccount].map((kind) => kind(candidate));
  const texts = kinds.flatMap((warnings) => warnings.slice(0, MOST_OF_A_KIND).map(({ text }) => text));
  return {
    texts: [...new Set(texts), ...(ofUndo ? [ofUndo] : [])],
    mustSign: ofUndo !== null || kinds.flat().some(({ mustSign }) => mustSign),
  };
}

/** What a signature binds. The call that is sent must match it exactly. */
export type Subject = Pick<
  RequestBody,
  | 'tool'
  | 'definition'
  | 'args'
  | 'preview'
  | 'businessKey'
  | 'businessKeys'
  | 'amount'
  | 'payee'
  | 'payeeId'
  | 'account'
>;

export interface Change {
  field: string;
  was: unknown;
  is: unknown;
}

function changesIn(field: string, was: unknown, is: unknown): Change[] {
  if (was === is || canonicalJson(was) === canonicalJson(is)) return [];
  if (!isObject(was) || !isObject(is)) return [{ field, was, is }];
  return Object.keys({ ...was, ...is }).flatMap((name) => changesIn(`${field}.${name}`, was[name], is[name]));
}

/**
 * What has changed since a request was signed, the money first. An account or an ID that an old request lacks does not
 * count.
 */
export function changesSince(signed: RequestBody, today: Subject): Change[] {
  const money = (amount: Money | null): string | null => amount && formatMoney(amount);
  return [
    ...changesIn('amount', money(signed.amount), money(today.amount)),
    ...changesIn('payee', signed.payee, today.payee),
    ...(['account', 'payeeId'] as const).flatMap((field) =>
      signed[field] ? changesIn(field, signed[field], today[field]) : [],
    ),
    ...changesIn('businessKey', keysOf(signed), keysOf(today)),
    ...(['preview', 'args', 'tool', 'definition'] as const).flatMap((field) =>
      changesIn(field, signed[field], today[field]),
    ),
  ];
}

export function describeChanges(requestId: string, changes: Change[]): string[] {
  const shown = (value: unknown): string => excerpt(JSON.stringify(value) ?? 'nothing', 200);
  const texts = changes.slice(0, MOST_OF_A_KIND).map(({ field, was, is }) => {
    if (field === 'definition') return "the tool's effect or input schema has changed.";
    return `${excerpt(field, 100)} has changed from ${shown(was)} to ${shown(is)}.`;
  });
  if (changes.length > texts.length) texts.push(`${changes.length - texts.length} more fields have changed.`);
  return texts.map((text) => `Since ${requestId} was signed, ${text}`);
}
