import type { MetricMeter } from '@temporalio/common';
import { REQUEST_KINDS, type RequestKind } from '../protocol/request.js';
import type { Sql } from '../store/database.js';
import { freezesInForce } from '../store/freezes.js';
import { type Backlog, loadBacklog } from '../store/holds.js';

type Series = [metric: string, label: string];

const OF_CALLS: Record<Exclude<Backlog['name'], RequestKind>, Series> = {
  in_flight: ['unsettled_effects', 'state'],
  unknown: ['unsettled_effects', 'state'],
  frozen: ['held_calls', 'hold'],
  not_before: ['held_calls', 'hold'],
  limit: ['held_calls', 'hold'],
  breaker: ['held_calls', 'hold'],
};

/** Each series is always set, because one that is left out keeps its last value. */
const SERIES: [name: string, Series][] = [
  ...REQUEST_KINDS.map((kind): [string, Series] => [kind, ['open_requests', 'kind']]),
  ...Object.entries(OF_CALLS),
];

export async function updateGauges(sql: Sql, meter: MetricMeter): Promise<void> {
  const backlog = await loadBacklog(sql);
  meter.createGauge('countersign_freezes').set((await freezesInForce(sql)).length);
  for (const [name, [metric, label]] of SERIES) {
    const { count = 0, oldestSeconds = 0 } = backlog.find((each) => each.name === name) ?? {};
    meter.createGauge(`countersign_${metric}`).set(count, { [label]: name });
    meter.createGauge(`countersign_${metric}_oldest_seconds`).set(Math.max(oldestSeconds, 0), { [label]: name });
  }
}
