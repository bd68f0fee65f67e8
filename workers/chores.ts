// What a worker that runs the loop does beside the tasks.

import type { Client } from '@temporalio/client';
import { noopMetricMeter } from '@temporalio/common';
import { Runtime } from '@temporalio/worker';
import { publishSetup } from '../engine/deployment.js';
import { reviewHeldCalls } from '../engine/gate/review.js';
import { reviewMandates } from '../engine/mandates/force.js';
import { reviewRequests } from '../engine/requests/review.js';
import type { Services } from '../engine/services.js';
import { isBehindWitness, witnessStops } from '../engine/witness.js';
import { updateGauges } from './gauges.js';
import { notifyingChores } from './notifier.js';
import type { Chore } from './serving.js';
import { afterTheSend, noticeStalls, noticingTerminations, sweep } from './sweeper.js';
import { WAKERS } from './wakers.js';

export function choresOf(services: Services, temporal: Client): Chore[] {
  const { database, host } = services;
  const { metricMeter } = Runtime.instance();
  const every = (everyMs: number, work: (services: Services, temporal: Client) => Promise<unknown>): Chore => ({
    everyMs,
    run: async (signal) => {
      await temporal.withAbortSignal(signal, () => work(services, temporal));
    },
  });
  let deployed = true;
  return [
    every(1000, sweep),
    ...WAKERS.map((waker) => every(500, waker)),
    // Seldom, because the search reads every running task.
    every(Math.min(Math.max(services.stalledAfterMs / 30, 1000), 60_000), noticeStalls),
    every(1000, afterTheSend),
    every(3000, noticingTerminations()),
    // Often, because a stop that is lost before this has run is lost for good.
    { everyMs: 250, run: () => witnessStops(database, host) },
    // Each claim also looks for a loss. This chore is so that people hear of one before anything is to be sent.
    {
      everyMs: 5000,
      run: async () => {
        await isBehindWitness(database, host);
      },
    },
    // Repeated, because a worker with another config may have been the last to speak before it stopped.
    every(60_000, async () => {
      await publishSetup(services);
      await reviewMandates(database, services);
      await reviewRequests(services);
      await reviewHeldCalls(services, deployed);
      deployed = false;
    }),
    ...notifyingChores(services),
    ...(metricMeter === noopMetricMeter ? [] : [every(2000, () => updateGauges(database.sql, metricMeter))]),
  ];
}
