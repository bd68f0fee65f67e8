// Who is asking, and the rules by which the table of operations says what they may see and do.
import type { Approver } from '../auth/quorum.js';
import { CountersignError } from '../protocol/errors.js';

export const READ = 'countersign:read';
export const OPERATE = 'countersign:operate';

export interface Caller {
  /** Undefined for whoever has the database, and so may reach every tenant. */
  tenant: string | undefined;
  subject: string;
  /** False if the caller has named the subject, and no token vouches for it. */
  verified: boolean;
  token: string | undefined;
  /** Undefined for whoever has the database. */
  scopes: string[] | undefined;
  reads: boolean;
  operates: boolean;
  /** The config lists them as an approver of their tenant. */
  approves: boolean;
  /** Set if a passkey vouches for them, and no identity token. */
  signIn?: { nonce: string; approver: Approver };
  /** Aborts when they hang up, or the server stops. */
  left: AbortSignal;
  /** Runs one of the caller's waits. Throws if they have too many open, or have been revoked by its end. */
  waiting<Result>(wait: () => Promise<Result>): Promise<Result>;
  /** Counts further requests against their rate. */
  spend(requests: number): void;
}

/** A caller as one operation sees them. */
export interface Asker extends Caller {
  /** The one subject whose things this operation may find for them. Undefined for the whole tenant's. */
  only: string | undefined;
}

/** A refusal of the caller, and not of what they asked for. With a `scope`, that is what their token lacks. */
export class Denied extends CountersignError {
  constructor(
    readonly reason: 'no_token' | 'invalid_token' | 'insufficient_scope',
    message: string,
    readonly scope?: string,
  ) {
    super('refused', message);
  }
}

interface Rule {
  /** The rule in words, for the reference of routes. */
  words: string;
  seesAll(caller: Caller): boolean;
  /** The scope that they lack for something that they can see. */
  lacks?(caller: Caller, owner: string | null | undefined): string | false;
}

const seesToOperate = ({ reads, operates }: Caller): boolean => reads || operates;

export const WHO = {
  anyone: { words: 'Anyone, with no token.', seesAll: () => false },
  signedIn: { words: 'An approver who has signed in with a passkey.', seesAll: () => true },
  callers: {
    words: `Any caller, for what is their own. With \`${READ}\`, for the whole tenant.`,
    seesAll: ({ reads }) => reads,
  },
  approvers: {
    words: `Any caller, for their own tasks. An approver, or a token with \`${READ}\`, for the whole tenant.`,
    seesAll: ({ reads, approves }) => reads || approves,
  },
  readers: { words: `A token with \`${READ}\`.`, seesAll: () => true, lacks: ({ reads }) => !reads && READ },
  owners: {
    words: `Its own caller, or a token with \`${OPERATE}\`.`,
    seesAll: seesToOperate,
    lacks: ({ operates, subject }, owner) => !operates && owner !== subject && OPERATE,
  },
  stewards: {
    words: `Its own caller, an approver, or a token with \`${OPERATE}\`.`,
    seesAll: (caller) => seesToOperate(caller) || caller.approves,
    lacks: ({ operates, approves, subject }, owner) => !operates && !approves && owner !== subject && OPERATE,
  },
  operators: {
    words: `A token with \`${OPERATE}\`.`,
    seesAll: seesToOperate,
    lacks: ({ operates }) => !operates && OPERATE,
  },
} satisfies Record<string, Rule> as Record<
  'anyone' | 'signedIn' | 'callers' | 'approvers' | 'readers' | 'owners' | 'stewards' | 'operators',
  Rule
>;

export const sees = ({ only }: Asker, owner: string | null | undefined): boolean =>
  only === undefined || only === owner;

/** No write may answer with more than this allows. */
export const mayRead = ({ reads, subject }: Caller, owner: string | null | undefined): boolean =>
  reads || owner === subject;

export const reaches = ({ tenant }: Caller, named: string | undefined): boolean =>
  tenant === undefined || named === undefined || named === tenant;

/** A task's or a request's ID under the named tenant, or else the caller's. */
export const wholeId = (caller: Caller, named: string | undefined, id: string): string =>
  `${encodeURIComponent((named ?? caller.tenant ?? '').toWellFormed())}/${id}`;
