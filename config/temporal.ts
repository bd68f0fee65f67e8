import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { DataConverter } from '@temporalio/common';
import { type ClientConnectConfig, loadClientConnectConfig } from '@temporalio/envconfig';
import { parsePayloadKeys, payloadCodec } from '../auth/payload-codec.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { excerpt } from '../protocol/text.js';
import type { Settings } from './settings.js';

export interface TemporalTarget {
  namespace: string;
  connectionOptions: ClientConnectConfig['connectionOptions'] & { address: string };
  /** Every client and worker must be given this converter, or Temporal would store plaintext. */
  dataConverter: DataConverter;
}

function dataConverterFor({ payloadKeys }: Settings): DataConverter {
  const keys = parsePayloadKeys(payloadKeys);
  const payloadCodecs = [payloadCodec(keys)];
  if (keys.size === 0) return { payloadCodecs };
  const built = dirname(createRequire(import.meta.url).resolve('countersign'));
  return { payloadCodecs, failureConverterPath: join(built, 'config', 'failure-converter.js') };
}

/** Address, namespace, TLS and API key, from Temporal's own variables and profile file. */
export function temporalTarget(settings: Settings): TemporalTarget {
  const dataConverter = dataConverterFor(settings);
  try {
    const { connectionOptions, namespace = 'default' } = loadClientConnectConfig({ overrideEnvVars: settings.env });
    const address = connectionOptions.address ?? '127.0.0.1:7233';
    return { namespace, connectionOptions: { ...connectionOptions, address }, dataConverter };
  } catch (error) {
    throw new CountersignError('invalid_config', `Temporal's settings cannot be read: ${messageOf(error)}`);
  }
}

function messagesOf(error: unknown): string {
  return error instanceof Error ? `${error.message} ${messagesOf(error.cause)}` : '';
}

/** The client and the worker have transports of their own, whose errors have only their words in common. */
export function temporalUnreachable({ connectionOptions }: TemporalTarget, cause: unknown): CountersignError {
  const { address } = connectionOptions;
  const words = messagesOf(cause);
  const unavailable = (message: string): CountersignError => new CountersignError('unavailable', message, { cause });
  if (/unauthenticated|permission.?denied|valid authentication|not have permission/i.test(words))
    return unavailable(
      `Temporal at ${address} refused the credentials. Check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE.`,
    );

  const check = 'Check TEMPORAL_ADDRESS and its TLS settings';
  // gRPC does not always have the refusal to hand.
  if (/ECONNREFUSED|connection.?refused|Last error: null/i.test(words))
    return unavailable(`Cannot reach Temporal at ${address}. ${check}, or start \`countersign dev\`.`);
  return unavailable(`Cannot reach Temporal at ${address} (${excerpt(messageOf(words), 300)}). ${check}.`);
}

export function noSuchNamespace(namespace: string): CountersignError {
  return new CountersignError('invalid_config', `Temporal has no namespace "${namespace}". Check TEMPORAL_NAMESPACE.`);
}

export function toolQueueName(taskQueue: string, queue: string): string {
  return `${taskQueue}.${queue}`;
}
