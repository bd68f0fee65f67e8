import { lacksOperator } from '../../engine/holds/freezes.js';
import type { Line } from '../../engine/holds/lines.js';
import { formatDuration } from '../../protocol/duration.js';
import { describeScope, excerpt } from '../../protocol/text.js';
import type { Sql } from '../../store/database.js';
import { freezesInForce } from '../../store/freezes.js';
import { type HeldLine, heldLines } from '../../store/holds.js';
import { backlogs } from '../../store/notices.js';
import type { Link } from '../../temporal/link.js';
import { examine, type Finding } from './finding.js';

const LINES_LISTED = 20;

async function freezes(sql: Sql, taskQueue: string): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const freeze of await freezesInForce(sql)) {
    const { id, setAt, setBy, reason } = freeze;
    const end =
      (await lacksOperator(sql, taskQueue, freeze)) ?? `An operator ends it with \`countersign unfreeze ${id}\`.`;
    const detail = `${setBy} froze ${describeScope(freeze)} at ${setAt.toISOString()} (${excerpt(reason)}). ${end}`;
    findings.push({ check: 'freezes', status: 'warning', detail });
  }
  return findings.length > 0 ? findings : [{ check: 'freezes', status: 'ok', detail: 'none' }];
}

/** Waiting for a due date is what was meant, and so is no warning. */
function findingOf({ line, hold, count, detail, oldestSeconds }: HeldLine): Finding {
  const [, tenant, tool]: Line = JSON.parse(line);
  const calls = `${count} of ${tenant}${hold === 'limit' ? '' : ` for ${tool}`}`;
  return {
    check: `held: ${hold}`,
    status: hold === 'not_before' ? 'ok' : 'warning',
    detail: `${calls}, the oldest for ${formatDuration(Math.max(oldestSeconds, 0) * 1000)}. ${detail}`,
  };
}

async function holds(sql: Sql): Promise<Finding[]> {
  const lines = await heldLines(sql);
  const rest = lines.slice(LINES_LISTED).reduce((sum, { count }) => sum + count, 0);
  const findings = lines.slice(0, LINES_LISTED).map(findingOf);
  if (rest > 0) findings.push({ check: 'held', status: 'warning', detail: `${rest} more calls are not listed.` });
  return findings.length > 0 ? findings : [{ check: 'held', status: 'ok', detail: 'no call' }];
}

/** A hold is the product at work, so none of them fails the check. */
export async function examineHolds({ sql, settings }: Link): Promise<Finding[]> {
  const findings: Finding[] = [];
  const reading = await examine('holds', async () => {
    findings.push(...(await freezes(sql, settings.taskQueue)), ...(await holds(sql)));
    return 'read';
  });
  return reading.status === 'ok' ? findings : [reading];
}

export function examineNotices({ sql }: Link): Promise<Finding> {
  return examine('notices', async () => {
    const lines = (await backlogs(sql)).map(({ hook, count, failures }) => {
      const why = failures > 0 ? "It fails, and a worker's log has the cause." : 'No worker has tried them yet.';
      return `Events that ${hook} has not been told of: ${count}. ${why}`;
    });
    return lines.length > 0 ? { warning: lines.join(' ') } : 'none is overdue';
  });
}
