import { type ClientConnectConfig, loadClientConnectConfig } from '@temporalio/envconfig';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Settings } from './settings.js';

export interface TemporalTarget {
  namespace: string;
  connectionOptions: ClientConnectConfig['connectionOptions'] & { address: string };
}

/** Address, namespace, TLS and API key, from Temporal's own variables and profile file. */
export function temporalTarget({ env }: Settings): TemporalTarget {
  try {
    const { connectionOptions, namespace = 'default' } = loadClientConnectConfig({ overrideEnvVars: env });
    return {
      namespace,
      connectionOptions: { ...connectionOptions, address: connectionOptions.address ?? '127.0.0.1:7233' },
    };
  } catch (error) {
    throw new CountersignError('invalid_config', `Temporal's settings cannot be read: ${messageOf(error)}`);
  }
}

export function temporalUnreachable({ connectionOptions }: TemporalTarget, cause: unknown): CountersignError {
  return new CountersignError(
    'unavailable',
    `Cannot reach Temporal at ${connectionOptions.address}. Check TEMPORAL_ADDRESS and its TLS settings, or start \`countersign dev\`.`,
    { cause },
  );
}

export function toolQueueName(taskQueue: string, queue: string): string {
  return `${taskQueue}.${queue}`;
}
