import pMap from 'p-map';
import { pendingRequests, showRequest } from '../../client/calls.js';
import type { ListSigning } from '../../client/signing.js';
import { CountersignError } from '../../protocol/errors.js';
import type { OpenRequest, RequestKind, Verdict } from '../../protocol/request.js';
import { reviewOf } from '../../protocol/review.js';
import type { Service } from '../../service/local.js';
import { isOfTool, type Selection } from '../selection.js';
import { AT_ONCE, withService } from '../service.js';
import { unlockKey } from './key.js';
import { choose, showList, signChosen, summaryOf } from './many.js';
import { wordFor } from './request-view.js';
import { checkBeforeSigning, checkChoice, type SignOptions } from './sign.js';

export type ResolveOptions = SignOptions & Selection & { kind?: RequestKind };

async function matching(service: Service, verdict: Verdict, options: ResolveOptions): Promise<OpenRequest[]> {
  const { batch, tenant, kind } = options;
  const inbox = await pendingRequests(service, { batch, tenant, kind });
  const requests = inbox.filter(({ policy, tool }) => policy[verdict] && isOfTool(options, tool));
  const kinds = [...new Set(requests.map((request) => request.kind))];
  if (kinds.length === 1) return requests;
  // A retry that is meant for a refused credential must not also send a payment in doubt again.
  throw kinds.length > 1
    ? new CountersignError('refused', `These are of several kinds: ${kinds.join(', ')}. Choose one with --kind.`)
    : new CountersignError('not_found', `No open request that takes --${wordFor(verdict)} matches.`);
}

export async function resolveMany(
  ids: string[],
  verdict: ListSigning['verdict'],
  options: ResolveOptions,
): Promise<void> {
  const { yes, reason } = options;
  const key = await unlockKey(options.key);
  await withService(async (service) => {
    const requests =
      ids.length > 0
        ? await pMap(new Set(ids), (id) => showRequest(service, id), { concurrency: AT_ONCE })
        : await matching(service, verdict, options);
    for (const request of requests) await checkChoice(request, { verdict });
    const foreseen = await checkBeforeSigning(service, key, requests, verdict);
    const listed = reviewOf(requests, verdict, foreseen);
    const { offered } = listed;
    const mayLand = offered.flatMap(({ notBefore }) => notBefore ?? []).sort();
    // The list is shown in full, since each row has what to look for at the provider.
    showList(listed, true, [
      ['May land till', mayLand.slice(-1).map((last) => `${last}; not-applied and retry count only after that`)],
      ['Your reason', reason],
    ]);
    const chosen = await choose(offered, wordFor(verdict), yes, (kept) =>
      summaryOf(listed, reviewOf(kept, verdict, foreseen)),
    );
    await signChosen(service, listed, { requests: chosen, verdict, reason, key });
    if (offered.length < requests.length) process.exitCode = 1;
  });
}
