// A change of approvers is news to the requests that wait, and no signal brings it. So workers read them all in turn.

import { groupBy } from '../../protocol/groups.js';
import { countedDecisions } from '../../store/decisions.js';
import { nudge } from '../../store/nudges.js';
import { findRequest, pageOfOpenRequests, type Request } from '../../store/requests.js';
import { withTask } from '../../store/tasks.js';
import type { Services } from '../services.js';
import { carryOut } from './carry-out.js';
import { noticeOf, requestStateOf, votesOf } from './state.js';

const PAGE_SIZE = 1000;

function closeIfCarried(services: Services, { id, body }: Request): Promise<void> {
  const { database, approvers } = services;
  return withTask(database, body.taskId, async (locked) => {
    const { sql, now } = locked;
    const request = await findRequest(sql, body.taskId, id);
    if (!request) return;
    const votes = await votesOf(approvers, request, await countedDecisions(sql, id));
    const state = requestStateOf(request, { votes, approvers, now });
    if (state.name !== 'carried') return;
    await carryOut(sql, services, [{ locked, request, vote: state.vote }]);
    await nudge(sql, body.taskId, 'recheck', request.topic);
  });
}

/** Closes the requests whose signatures now suffice, and wakes each workflow whose notice is out of date. */
export async function reviewRequests(services: Services): Promise<void> {
  const { database, approvers } = services;
  const { sql } = database;
  for (let page = await pageOfOpenRequests(sql, '', PAGE_SIZE); page.length > 0; ) {
    const decisions = groupBy(await countedDecisions(sql, ...page.map(({ id }) => id)), ({ requestId }) => requestId);
    for (const request of page) {
      const stored = decisions.get(request.id) ?? [];
      const votes = await votesOf(approvers, request, stored);
      const state = requestStateOf(request, { votes, approvers, now: new Date() });
      if (state.name === 'carried') await closeIfCarried(services, request);
      else if (noticeOf(state, stored, votes) !== request.notice)
        await nudge(sql, request.body.taskId, 'recheck', request.topic);
    }
    page = page.length < PAGE_SIZE ? [] : await pageOfOpenRequests(sql, page.at(-1)?.id ?? '', PAGE_SIZE);
  }
}
