import type { MetricMeter } from '@temporalio/common';
import { type Backlog, loadBacklog } from '../store/backlog.js';
import type { Sql } from '../store/database.js';
import { freezesInForce } from '../store/freezes.js';

/** Each series is always set, because one that is left out keeps its last value. */
const SERIES: Record<Backlog['name'], [metric: string, label: string]> = {
  approval: ['open_requests', 'kind'],
  unknown_outcome: ['open_requests', 'kind'],
  mandate: ['open_requests', 'kind'],
  release: ['open_requests', 'kind'],
  question: ['open_requests', 'kind'],
  loop: ['open_requests', 'kind'],
  auth_error: ['open_requests', 'kind'],
  budget: ['open_requests', 'kind'],
  in_flight: ['unsettled_effects', 'state'],
  unknown: ['unsettled_effects', 'state'],
  frozen: ['held_calls', 'hold'],
  not_before: ['held_calls', 'hold'],
  limit: ['held_calls', 'hold'],
  breaker: ['held_calls', 'hold'],
};

export async function updateGauges(sql: Sql, meter: MetricMeter): Promise<void> {
  const backlog = await loadBacklog(sql);
  meter.createGauge('countersign_freezes').set((await freezesInForce(sql)).length);
  for (const [name, [metric, label]] of Object.entries(SERIES)) {
    const { count = 0, oldestSeconds = 0 } = backlog.find((each) => each.name === name) ?? {};
    meter.createGauge(`countersign_${metric}`).set(count, { [label]: name });
    meter.createGauge(`countersign_${metric}_oldest_seconds`).set(Math.max(oldestSeconds, 0), { [label]: name });
  }
}
