import pMap from 'p-map';
import type { Link } from '../../client/link.js';
import { pendingRequests, showRequest } from '../../client/requests.js';
import { CountersignError } from '../../protocol/errors.js';
import type { OpenRequest, RequestKind, Verdict } from '../../protocol/request.js';
import { withLink } from '../link.js';
import { isOfTool, type Selection } from '../selection.js';
import { AT_ONCE } from '../tasks/statuses.js';
import { foresee } from './foresight.js';
import { unlockKey } from './key.js';
import { choose, setApart, signChosen, sortOut } from './many.js';
import { requestTable, totalFields, totalsOf } from './request-table.js';
import { labelled, wordFor } from './request-view.js';
import { checkChoice, type SignOptions } from './sign.js';
import { display } from './terminal.js';

export type ResolveOptions = SignOptions & Selection & { kind?: RequestKind };

async function matching(link: Link, verdict: Verdict, options: ResolveOptions): Promise<OpenRequest[]> {
  const { batch, tenant, kind } = options;
  const inbox = await pendingRequests(link, { batch, tenant, kind });
  const requests = inbox.filter(({ policy, tool }) => policy[verdict] && isOfTool(options, tool));
  const kinds = [...new Set(requests.map((request) => request.kind))];
  if (kinds.length === 1) return requests;
  // A retry that is meant for a refused credential must not also send a payment in doubt again.
  throw kinds.length > 1
    ? new CountersignError('refused', `These are of several kinds: ${kinds.join(', ')}. Choose one with --kind.`)
    : new CountersignError('not_found', `No open request that takes --${wordFor(verdict)} matches.`);
}

export async function resolveMany(ids: string[], verdict: Verdict, options: ResolveOptions): Promise<void> {
  const { yes, reason } = options;
  const key = await unlockKey(options.key);
  await withLink(async (link) => {
    const requests =
      ids.length > 0
        ? await pMap(new Set(ids), (id) => showRequest(link, id), { concurrency: AT_ONCE })
        : await matching(link, verdict, options);
    for (const request of requests) await checkChoice(request, { verdict });
    const sorted = sortOut(requests, verdict, await foresee(link, key, requests));
    const { offered } = sorted;
    const mayLand = offered.flatMap(({ notBefore }) => notBefore ?? []).sort();
    display([
      ...requestTable(offered),
      '',
      ...labelled([
        ...setApart(sorted),
        ['May land till', mayLand.slice(-1).map((last) => `${last}; not-applied and retry count only after that`)],
        ['Your reason', reason],
      ]),
    ]);
    const chosen = await choose(offered, wordFor(verdict), yes, totalFields);
    await signChosen(link, { ...sorted, chosen }, { verdict, reason, key }, { totals: totalsOf(chosen) });
    if (offered.length < requests.length) process.exitCode = 1;
  });
}
