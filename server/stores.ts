// Whether each store answers. Their own clients go on trying for many seconds, and a caller should hear sooner.
import type { Link } from '../client/link.js';
import { within } from '../protocol/deadline.js';
import { messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import { checkSchema } from '../store/schema.js';
import { Problem } from './problem.js';

const DEADLINE_MS = 4000;
const TRUSTED_MS = 1000;

/** Throws a 503 unless the store answers. */
export type Probe = () => Promise<void>;

/** Requests share a probe, and its success for a moment after. */
function probeOf(store: string, log: Logger, ask: () => Promise<unknown>): Probe {
  let asking: Promise<void> | undefined;
  let answeredAt = -Infinity;
  return async () => {
    if (performance.now() - answeredAt < TRUSTED_MS) return;
    asking ??= within(DEADLINE_MS, ask)
      .then(
        () => {
          answeredAt = performance.now();
        },
        (error: unknown) => {
          log.error({ cause: messageOf(error) }, `${store} is not answering.`);
          throw new Problem(503, 'unavailable', `The server cannot use ${store}. Try again. Its log has the cause.`);
        },
      )
      .finally(() => {
        asking = undefined;
      });
    await asking;
  };
}

export function probesOf(link: Link, log: Logger): { postgres: Probe; temporal: Probe } {
  return {
    postgres: probeOf('PostgreSQL', log, () => checkSchema(link.sql)),
    temporal: probeOf('Temporal', log, () =>
      link.use((temporal) =>
        temporal.withDeadline(Date.now() + DEADLINE_MS, () => temporal.workflowService.getSystemInfo({})),
      ),
    ),
  };
}
