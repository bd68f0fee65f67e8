import pMap from 'p-map';
import { z } from 'zod';
import { requestIn } from '../../auth/decision.js';
import {
  type Approver,
  type Approvers,
  grantedBy,
  hasSigned,
  whyIneligible,
  whyOutOfOffice,
} from '../../auth/quorum.js';
import { headroomOf, type Planned, shortfallsOf } from '../../engine/holds/headroom.js';
import { signaturesOf, signersOf, type Vote, votesOf } from '../../engine/requests/state.js';
import { CountersignError } from '../../protocol/errors.js';
import { chunksOf, groupBy } from '../../protocol/groups.js';
import { limits } from '../../protocol/limits.js';
import {
  isForRole,
  type OpenRequest,
  REQUEST_KINDS,
  rulesFor,
  VERDICTS,
  type Verdict,
  verdictsOf,
} from '../../protocol/request.js';
import * as shapes from '../../protocol/shapes.js';
import { excerpt } from '../../protocol/text.js';
import { isServed, publishedConfig } from '../../store/configs.js';
import { clockOf, type Sql } from '../../store/database.js';
import { countedDecisions } from '../../store/decisions.js';
import { addDelivery, receiptsOf } from '../../store/deliveries.js';
import { type InboxRow, inboxRows, requestsNamed } from '../../store/inbox.js';
import { noteStop } from '../../store/stops.js';
import { type Asker, reaches, wholeId } from '../caller.js';
import {
  type Context,
  operation,
  PAGING,
  pageOf,
  readPage,
  scopeOf,
  tellTemporal,
  tenant,
  text,
} from '../operation.js';

type Receipt = z.input<typeof shapes.receipt>;

const RECEIPT_DEADLINE_MS = 30_000;
const SIGNALS_AT_ONCE = 8;
export const UNJUDGED: Receipt = {
  counted: null,
  closed: false,
  message:
    'The decision is stored, and will be judged when a worker can do so. None has yet: check `countersign status`.',
};

const notOpen = (id: string): string =>
  `The request ${excerpt(id)} is not open: it was already decided, has expired, or does not exist. \`countersign pending\` lists the open ones.`;

export interface Voted {
  request: OpenRequest;
  votes: Vote[];
}

/** Each request, with the signatures that count under today's approvers. `rows` are a page at most. */
export async function withVotes(sql: Sql, approvers: Approvers, rows: InboxRow[]): Promise<Voted[]> {
  const decisions = groupBy(await countedDecisions(sql, ...rows.map(({ id }) => id)), ({ requestId }) => requestId);
  const voted: Voted[] = [];
  for (const row of rows) {
    const stored = decisions.get(row.id);
    const trail = row.notice ? [row.notice, ...row.trail] : row.trail;
    const votes = stored ? await votesOf(approvers, row, stored) : [];
    const request = {
      ...row.body,
      batch: row.batch,
      signatures: signaturesOf(votes),
      ...(trail.length > 0 && { trail }),
    };
    voted.push({ request, votes });
  }
  return voted;
}

const shown = async (sql: Sql, approvers: Approvers, rows: InboxRow[]): Promise<OpenRequest[]> =>
  (await withVotes(sql, approvers, rows)).map(({ request }) => request);

async function deliver(context: Context, caller: Asker, decisions: string[]): Promise<Receipt[]> {
  const { sql } = context.database;
  const ids = decisions.map(requestIn);
  const named = ids.filter((id) => id !== undefined);
  const known = new Set((await requestsNamed(sql, scopeOf(caller), named)).map(({ id }) => id));
  // Decisions are stored one after another, so that they are judged in the order in which they were given.
  const deliveries = await pMap(
    ids,
    (id, index) => (id && known.has(id) ? addDelivery(sql, id, decisions[index] ?? '') : undefined),
    { concurrency: 1 },
  );
  const stored = deliveries.filter((delivery) => delivery !== undefined);
  if (stored.length > 0) {
    await tellTemporal(context, ({ signalDecision }, temporal) =>
      pMap(stored, (delivery) => signalDecision(temporal, delivery), { concurrency: SIGNALS_AT_ONCE }),
    );
    if (await isServed(sql))
      await Promise.all(stored.map(({ id }) => context.receipts.until(id, RECEIPT_DEADLINE_MS, caller.left)));
  }
  const receipts = await receiptsOf(
    sql,
    stored.map(({ id }) => id),
  );
  if (receipts.size < stored.length) await noteStop(sql, { kind: 'unjudged' });
  return ids.map((id, index): Receipt => {
    const delivery = deliveries[index];
    if (delivery) return receipts.get(delivery.id) ?? UNJUDGED;
    return { counted: false, closed: id !== undefined, message: id ? notOpen(id) : 'This is not a signed decision.' };
  });
}

export function whyCannotSign(
  signer: Approver,
  { request, votes }: Voted,
  verdict: Verdict,
  now: Date,
): string | undefined {
  const rules = rulesFor(request, verdict) ?? [];
  return hasSigned(signer, signersOf(votes, verdict), rules)
    ? `${signer.name} has already signed this.`
    : (whyIneligible(signer, rules, request) ?? whyOutOfOffice(signer, now, grantedBy(verdict, request)));
}

export const REQUEST_OPERATIONS = {
  listRequests: operation({
    summary: 'List the requests that wait for a signature, oldest first',
    route: 'GET /v1/requests',
    who: 'approvers',
    input: z.strictObject({
      batch: text.optional(),
      parent: text.optional().describe("Those of this task's children, by its whole ID."),
      kind: z.enum(REQUEST_KINDS).optional(),
      role: text
        .optional()
        .describe('Those that this role can sign. A page may then be short, or empty, before the last.'),
      ...PAGING,
    }),
    output: pageOf(shapes.openRequest),
    async run({ database: { sql }, approvers }, caller, query) {
      const page = await readPage(caller, query, (scope, slice) => inboxRows(sql, { ...query, ...scope }, slice));
      const rows = page.items.filter(({ body }) => isForRole(body, query.role));
      return { ...page, items: await shown(sql, await approvers(), rows) };
    },
  }),

  getRequest: operation({
    summary: 'Read an open request, or an approved one that can still be rejected',
    route: 'GET /v1/requests/{id}',
    who: 'approvers',
    input: z.strictObject({
      id: text.describe("The request's ID, with or without its tenant, percent-encoded."),
      tenant,
    }),
    output: shapes.openRequest,
    async run({ database: { sql }, approvers }, caller, { id, tenant: named }) {
      const whole = wholeId(caller, named, id);
      const rows = reaches(caller, named)
        ? await requestsNamed(sql, scopeOf(caller, named), [whole, id], { trails: true })
        : [];
      const row = rows.find((each) => each.id === whole) ?? rows[0];
      const [request] = row?.live ? await shown(sql, await approvers(), [row]) : [];
      if (request) return request;
      throw new CountersignError('not_found', notOpen(whole));
    },
  }),

  checkSigning: operation({
    summary: 'Say which of these requests a key cannot sign, and what the limits would make of the rest',
    route: 'POST /v1/requests/check',
    bodyBytes: limits.listBytes,
    who: 'approvers',
    input: z.strictObject({
      keyId: text.describe("The `kid` of the approver's key."),
      verdict: z.enum(VERDICTS).optional().describe('By default, any that a request takes.'),
      requests: z.array(text).max(limits.jsonlLines),
    }),
    output: z.object({
      cannotSign: z.array(z.object({ id: z.string(), reason: z.string() })),
      overLimits: z.array(z.string()).describe('Of the approvals that it can sign and that have no warning.'),
    }),
    async run({ database: { sql }, approvers, link }, caller, { keyId, verdict, requests: ids }) {
      const known = await approvers();
      const signer = known.get(keyId);
      if (!signer)
        throw new CountersignError('refused', 'The key belongs to no configured approver. Nothing was signed.');
      const now = await clockOf(sql);
      const cannotSign: { id: string; reason: string }[] = [];
      const calls: Planned[] = [];
      // A page at a time, so that a long list holds neither its bodies nor the pool's connections.
      for (const page of chunksOf([...new Set(ids)], limits.pageItems)) {
        for (const { request, votes } of await withVotes(sql, known, await requestsNamed(sql, scopeOf(caller), page))) {
          const { id, kind, tenant: owner, tool, amount, payee, payeeId, dueAt, warnings } = request;
          const reasons = (verdict ? [verdict] : verdictsOf(request)).map((each) =>
            whyCannotSign(signer, { request, votes }, each, now),
          );
          const reason = reasons.every(Boolean) && reasons[0];
          if (reason) cannotSign.push({ id, reason });
          else if (kind === 'approval' && tool && amount && !warnings)
            calls.push({ tenant: owner, tool, amount, payee, payeeId, dueAt });
        }
      }
      const config = await publishedConfig(sql, link.settings.taskQueue);
      const headrooms = await headroomOf(sql, config?.limits ?? [], [...new Set(calls.map((call) => call.tenant))]);
      return { cannotSign, overLimits: shortfallsOf(config?.limits ?? [], headrooms, calls) };
    },
  }),

  sendDecisions: operation({
    summary: 'Send signed decisions, and hear of each whether it counted',
    route: 'POST /v1/decisions',
    stops: true,
    who: 'approvers',
    once: true,
    input: z.strictObject({
      decisions: z
        .array(z.string().max(limits.decisionBytes).describe('A compact JWS.'))
        .min(1)
        .max(limits.decisionsPerPost),
    }),
    output: z.object({ receipts: z.array(shapes.receipt).describe('One for each decision, in order.') }),
    async run(context, caller, { decisions }) {
      caller.spend(decisions.length - 1);
      return { receipts: await deliver(context, caller, decisions) };
    },
  }),
};
