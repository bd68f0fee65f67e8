import { DefaultLogger, type LogEntry, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import { messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';

// Temporal logs every change of a worker's state as information, which is only debugging to us.
const LEVELS = { TRACE: 'debug', DEBUG: 'debug', INFO: 'debug', WARN: 'warn', ERROR: 'error' } as const;

/** Sends Temporal's logs to ours, and leaves signals to the caller. Call it once, before the first worker is made. */
export function installRuntime(log: Logger, metricsAddress?: string): void {
  const forward = ({ level, message, meta }: LogEntry): void => {
    // A task token lets its holder complete the activity.
    const { error, taskToken, ...fields } = meta ?? {};
    log[LEVELS[level]]({ ...fields, cause: error && messageOf(error) }, message);
  };
  Runtime.install({
    logger: new DefaultLogger('INFO', forward),
    shutdownSignals: [],
    telemetryOptions: {
      logging: { filter: makeTelemetryFilterString({ core: 'WARN', other: 'ERROR' }), forward: {} },
      ...(metricsAddress && { metrics: { prometheus: { bindAddress: metricsAddress } } }),
    },
  });
}
