// What the inbox needs beyond what the CLI does: signing in with a passkey, and one approver's own lists.
import { z } from 'zod';
import { verifySignIn } from '../../auth/decision.js';
import { type Approver, hasSigned, whyOutOfOffice } from '../../auth/quorum.js';
import { signersOf } from '../../engine/requests/state.js';
import { totalsOf } from '../../protocol/decision.js';
import { CountersignError } from '../../protocol/errors.js';
import { groupBy } from '../../protocol/groups.js';
import { limits } from '../../protocol/limits.js';
import { type OpenRequest, rulesFor, verdictsOf } from '../../protocol/request.js';
import * as shapes from '../../protocol/shapes.js';
import { clockOf } from '../../store/database.js';
import { FATES, inboxRows, knownTenants, signedRows } from '../../store/inbox.js';
import type { Position } from '../../store/pages.js';
import { addSignIn, endSignIn } from '../../store/sign-ins.js';
import { type Asker, type Caller, Denied } from '../caller.js';
import { type Context, moment, operation } from '../operation.js';
import { hashOfToken, isFresh, newNonce, newSignInToken } from '../sign-in.js';
import { type Voted, whyCannotSign, withVotes } from './requests.js';

const refused = (why: string): Error => new CountersignError('refused', why);

function signInOf({ signIn }: Asker): NonNullable<Caller['signIn']> {
  if (signIn) return signIn;
  throw new Denied('insufficient_scope', 'This is for an approver who has signed in with a passkey.');
}

/** An approver may always reject or edit, but owe only a verdict that moves the request on, and only one. */
function isOwed(approver: Approver, voted: Voted, now: Date): boolean {
  const { request, votes } = voted;
  if (request.deadline && Date.parse(request.deadline) <= now.getTime()) return false;
  const verdicts = verdictsOf(request).filter((verdict) => verdict !== 'reject' && verdict !== 'edit');
  return (
    !verdicts.some((verdict) => hasSigned(approver, signersOf(votes, verdict), rulesFor(request, verdict) ?? [])) &&
    verdicts.some((verdict) => !whyCannotSign(approver, voted, verdict, now))
  );
}

async function owedBy({ database: { sql }, approvers }: Context, approver: Approver): Promise<OpenRequest[]> {
  const [known, now] = await Promise.all([approvers(), clockOf(sql)]);
  const owed: OpenRequest[] = [];
  for (const tenant of approver.tenants.includes('*') ? [undefined] : new Set(approver.tenants)) {
    let after: Position | undefined;
    do {
      const page = await inboxRows(sql, { tenant }, { after, count: limits.pageItems });
      const rows = page.map(({ item }) => item);
      for (const voted of await withVotes(sql, known, rows)) if (isOwed(approver, voted, now)) owed.push(voted.request);
      after = page[limits.pageItems - 1]?.position;
    } while (after);
  }
  return owed;
}

const owedRun = z.object({
  tenant: z.string(),
  batch: z.string(),
  requests: z.int(),
  warned: z.int().describe('How many of them have a warning.'),
  totals: z.array(shapes.money.extend({ requests: z.int() })),
  deadline: z.iso.datetime().nullable().describe('The earliest.'),
});

function runOf(requests: OpenRequest[]): z.input<typeof owedRun> {
  const { tenant, batch } = requests[0] as OpenRequest;
  return {
    tenant,
    batch: batch ?? '',
    requests: requests.length,
    warned: requests.filter(({ warnings }) => warnings?.length).length,
    totals: totalsOf(requests),
    deadline: requests.flatMap(({ deadline }) => deadline ?? []).sort()[0] ?? null,
  };
}

export const INBOX_OPERATIONS = {
  beginSignIn: operation({
    summary: 'Get a nonce, which a passkey signs to sign in',
    route: 'POST /v1/sign-ins/nonce',
    who: 'anyone',
    input: z.strictObject({}),
    output: z.object({ nonce: z.string() }),
    run: async () => ({ nonce: newNonce() }),
  }),

  signIn: operation({
    summary: 'Exchange a signed nonce for a token that reads, delivers decisions, freezes and ends mandates',
    route: 'POST /v1/sign-ins',
    who: 'anyone',
    once: true,
    bodyBytes: 2 * limits.decisionBytes,
    input: z.strictObject({
      signed: z.string().max(limits.decisionBytes).describe('`{ nonce }`, as a passkey signs.'),
    }),
    output: z.object({
      token: z.string(),
      expiresAt: moment,
      subject: z.string(),
      name: z.string(),
      keyId: z.string(),
      roles: z.array(z.string()),
    }),
    async run({ database: { sql }, approvers }, caller, { signed }) {
      const verified = await verifySignIn(signed, await approvers());
      if ('problem' in verified) throw refused(verified.problem);
      if (!isFresh(verified.decision.nonce)) throw refused('The nonce is too old. Sign in again.');
      caller.spend(1);
      const { subject, name, keyId, roles } = verified.signer;
      const away = whyOutOfOffice(verified.signer, await clockOf(sql));
      if (away) throw refused(away);
      const token = newSignInToken();
      const signIn = { nonce: verified.decision.nonce, keyId, subject, tokenHash: hashOfToken(token) };
      const expiresAt = await addSignIn(sql, signIn, limits.signInMs);
      if (!expiresAt) throw refused('The nonce was used already. Sign in again.');
      return { token, expiresAt, subject, name, keyId, roles };
    },
  }),

  signOut: operation({
    summary: 'End this sign-in',
    route: 'POST /v1/sign-ins/end',
    who: 'signedIn',
    input: z.strictObject({}),
    output: z.object({}),
    async run({ database }, caller) {
      await endSignIn(database.sql, signInOf(caller).nonce);
      return {};
    },
  }),

  getInbox: operation({
    summary: 'List what this approver still owes, in all of their tenants',
    route: 'GET /v1/inbox',
    who: 'signedIn',
    input: z.strictObject({}),
    output: z.object({
      runs: z.array(owedRun).describe('The batches in which they owe several approvals.'),
      requests: z.array(shapes.openRequest).describe('The oldest of the others.'),
      more: z.int().describe('How many requests that leaves out.'),
    }),
    async run(context, caller) {
      const { approver } = signInOf(caller);
      const owed = await owedBy(context, approver);
      const groups = [
        ...groupBy(owed, ({ id, kind, tenant, batch }) =>
          JSON.stringify(kind === 'approval' && batch !== null ? [tenant, batch] : id),
        ).values(),
      ];
      const singles = groups.filter(({ length }) => length === 1).flat();
      return {
        runs: groups.filter(({ length }) => length > 1).map(runOf),
        requests: singles.slice(0, limits.inboxItems),
        more: Math.max(singles.length - limits.inboxItems, 0),
      };
    },
  }),

  listOwnTenants: operation({
    summary: 'List the tenants that this approver signs for. For an approver of all, those that have had a task',
    route: 'GET /v1/inbox/tenants',
    who: 'signedIn',
    input: z.strictObject({}),
    output: z.object({ tenants: z.array(z.string()) }),
    async run({ database: { sql } }, caller) {
      const { tenants } = signInOf(caller).approver;
      return { tenants: tenants.includes('*') ? await knownTenants(sql) : tenants };
    },
  }),

  listSigned: operation({
    summary: 'Say what became of the calls that this approver has approved in the last 30 days, newest first',
    route: 'GET /v1/inbox/signed',
    who: 'signedIn',
    input: z.strictObject({}),
    output: z.object({
      signed: z.array(
        z.object({
          batch: z.string().nullable(),
          fate: shapes.oneOf<(typeof FATES)[number]>(FATES.join(', ')),
          count: z.int().describe("A batch's calls that have one fate and one currency are one item."),
          requestId: z.string().describe('Like `tool` and `payee`, that of one of them.'),
          tool: z.string(),
          payee: z.string().nullable(),
          total: shapes.money.nullable(),
          signedAt: moment,
        }),
      ),
    }),
    async run({ database: { sql } }, caller) {
      const whose = { tenant: caller.tenant ?? '', subject: signInOf(caller).approver.subject };
      return { signed: await signedRows(sql, whose, limits.signedShownMs, limits.inboxItems) };
    },
  }),
};
