// Starting a run, for the client and the CLI.
import { CountersignError, type ErrorCode } from '../protocol/errors.js';
import type { BatchTally } from '../protocol/events.js';
import { checkLabel, tenantOf } from '../protocol/ids.js';
import { checkCalls, type RunReport, withRefusals } from '../protocol/run.js';
import type { Service } from '../service/local.js';
import type { DirectCall } from './calls.js';

/** Many direct calls under one workflow. Each is still a task, which can be read, signed or cancelled alone. */
export interface RunOrder extends Pick<DirectCall, 'token'> {
  /** The batch label of its tasks, by which they are listed and signed. Sending the calls again starts none twice. */
  id: string;
  calls: Pick<DirectCall, 'id' | 'tool' | 'args'>[];
}

interface Source {
  /** The calls' lines in their file. */
  numbers?: number[];
  onProgress?(tally: BatchTally): void;
}

/** Resolves once a worker has admitted or refused every call, or at once if no worker runs. */
export async function startRun(
  service: Service,
  { id, calls, token: given }: RunOrder,
  { numbers, onProgress }: Source = {},
): Promise<RunReport & { served: boolean }> {
  checkLabel('run ID', id);
  if (!Array.isArray(calls) || calls.length === 0)
    throw new CountersignError('invalid_input', 'A run needs a list of calls.');
  // Checked here too, since JSON would drop or alter what it cannot carry.
  const { checked, refused } = checkCalls(calls, id, numbers);
  if (checked.length === 0) return { batch: id, tasks: [], refused, unpaid: [], lost: [], served: true };

  const token = given && String(given).trim();
  const sent = checked.map((call) => ({ id: call.id, tool: call.tool, args: call.args }));
  const { queued, ...started } = await service.call('startRun', { id, calls: sent }, { token });
  const renumbered = <Item extends { line: number }>(item: Item): Item => ({
    ...item,
    line: checked[item.line - 1]?.line,
  });
  const report = {
    ...started,
    tasks: started.tasks.map(renumbered),
    refused: [...refused, ...started.refused.map(renumbered)],
  };

  const [first] = report.tasks;
  for (let left = Infinity; first && queued && report.served; ) {
    const tally = await service.call('getBatch', { id, tenant: tenantOf(first.taskId), wait: '10s' }, { token });
    // As for a single task, a worker that gets nowhere is not waited for.
    if (tally.counts.queued === 0 || tally.counts.queued === left) return withRefusals(report, tally.refused);
    left = tally.counts.queued;
    onProgress?.(tally);
  }
  return withRefusals(report, []);
}

/** Throws if every call was refused, since that has one cause as a rule, such as a bad token. */
export function unlessAllRefused<Report extends RunReport>(report: Report, source = 'Call'): Report {
  const [first] = report.tasks.length === 0 ? report.refused : [];
  if (!first) return report;
  throw new CountersignError(first.code as ErrorCode, `${source} ${first.line}: ${first.message}`);
}
