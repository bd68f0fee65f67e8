// Whether a mandate is in force. The gate asks at each claim, and a chore writes down and announces what has ended.

import { decides } from '../../auth/quorum.js';
import { messageOf } from '../../protocol/errors.js';
import type { MandateEnding } from '../../protocol/mandate.js';
import { describeRules } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { publishedConfigs } from '../../store/configs.js';
import type { Database, Sql } from '../../store/database.js';
import { countedDecisions } from '../../store/decisions.js';
import { endMandate, findMandates, type Mandate, reportExpiring } from '../../store/mandates.js';
import { grantorsOf } from '../../tool-registry/policy.js';
import { carries, signersOf, votesOf } from '../requests/state.js';
import type { Services } from '../services.js';

/** A row cannot extend a mandate past the time that was signed. Only the test kit sets an earlier time in the row. */
export const untilOf = ({ untilAt, bounds }: Mandate): Date =>
  new Date(Math.min(untilAt.getTime(), Date.parse(bounds.until)));

/** What has ended the mandate, as far as the rows alone can tell. */
export function endingInRows(mandate: Mandate): MandateEnding | undefined {
  const { ending, restoredAt, request, now } = mandate;
  if (ending) return ending;
  if (restoredAt && new Date(request.body.openedAt) < restoredAt)
    return { cause: 'restore', reason: 'The database was restored, and may have lost its spending or its end.' };
  const until = untilOf(mandate);
  return now >= until ? { cause: 'expired', reason: `It ran until ${until.toISOString()}.` } : undefined;
}

/** What has ended the mandate, under this worker's config too. Its signatures are verified again each time. */
export async function endingOf(
  sql: Sql,
  { catalog, approvers, taskQueue }: Services,
  mandate: Mandate,
): Promise<MandateEnding | undefined> {
  const { request } = mandate;
  const { most, ...bounds } = mandate.bounds;
  const tool = catalog.get(bounds.tool);
  const ending = endingInRows(mandate);
  if (ending) return ending;
  if (!tool) {
    // The workers of another task queue may have the tool, and then only they can say whether it has changed.
    const elsewhere = (await publishedConfigs(sql)).some(
      (config) => config.taskQueue !== taskQueue && config.toolNames.includes(bounds.tool),
    );
    return elsewhere ? undefined : { cause: 'definition', reason: `The tool ${bounds.tool} has been removed.` };
  }
  if (tool.fingerprint !== request.body.definition)
    return { cause: 'definition', reason: `The effect or input schema of ${tool.name} has changed.` };
  const votes = await votesOf(approvers, request, await countedDecisions(sql, request.id));
  try {
    const { rules } = grantorsOf(tool.handlers, bounds);
    if (carries(request, votes, 'approve') && decides('approve', rules, signersOf(votes, 'approve'))) return undefined;
    return { cause: 'signers', reason: `Its signatures no longer meet the policy of ${describeRules(rules)}.` };
  } catch (error) {
    return { cause: 'signers', reason: `Nobody may grant it any longer: ${excerpt(messageOf(error))}` };
  }
}

/** Makes each ending final, so that undoing a deploy revives nothing, and tells people. With no `services`, it goes by the rows alone. */
export async function reviewMandates(database: Database, services?: Services): Promise<void> {
  for (const mandate of await findMandates(database.sql, {})) {
    const ending = services ? await endingOf(database.sql, services, mandate) : endingInRows(mandate);
    if (ending) await database.transaction((sql) => endMandate(sql, mandate.id, ending));
  }
  await database.transaction(reportExpiring);
}
