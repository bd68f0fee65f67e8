import {
  Client,
  Connection,
  type ConnectionOptions,
  defaultGrpcRetryOptions,
  isGrpcServiceError,
  makeGrpcRetryInterceptor,
  NamespaceNotFoundError,
  ServiceError,
} from '@temporalio/client';
import type { Settings } from '../config/settings.js';
import { noSuchNamespace, temporalTarget, temporalUnreachable } from '../config/temporal.js';
import { CountersignError, messageOf } from '../protocol/errors.js';

/** A page of the witness's history can exceed gRPC's default of 4 MB. A worker's own connection takes this much too. */
const LARGE_ANSWERS = { 'grpc.max_receive_message_length': 128 * 1024 * 1024 };

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];
type Call = ReturnType<Parameters<Interceptor>[1]>;

const CANCELLED = 1;

const CLOSED_CALL: Partial<Call> = {
  start(metadata, listener) {
    listener?.onReceiveMessage?.(null);
    listener?.onReceiveStatus?.({ code: CANCELLED, details: 'The client was closed', metadata });
  },
  sendMessage() {},
  halfClose() {},
};

/** The SDK retries on a timer, and a retry that finds its connection closed would end the caller's process. */
function retryingUntil(closed: AbortSignal): Interceptor {
  const retrying = makeGrpcRetryInterceptor(defaultGrpcRetryOptions());
  return (options, nextCall) => retrying(options, (next) => (closed.aborted ? (CLOSED_CALL as Call) : nextCall(next)));
}

/** `connect` says only that its time ran out. A single call says why, such as for a certificate. */
async function whyUnreachable(options: ConnectionOptions): Promise<unknown> {
  try {
    const connection = Connection.lazy({ ...options, interceptors: [] });
    await connection
      .withDeadline(Date.now() + 1000, () => connection.workflowService.getSystemInfo({}))
      .finally(() => connection.close());
    return undefined;
  } catch (error) {
    return error;
  }
}

/** Abort `closed` before closing the connection. */
export async function connectTo(settings: Settings, closed: AbortSignal): Promise<Client> {
  const target = temporalTarget(settings);
  const { connectionOptions, namespace, dataConverter } = target;
  try {
    const interceptors = [retryingUntil(closed)];
    const connection = await Connection.connect({
      ...connectionOptions,
      interceptors,
      channelArgs: LARGE_ANSWERS,
      connectTimeout: '3s',
    });
    return new Client({ connection, namespace, dataConverter });
  } catch (error) {
    throw temporalUnreachable(target, (await whyUnreachable(connectionOptions)) ?? error);
  }
}

/** PERMISSION_DENIED, UNAVAILABLE and UNAUTHENTICATED. */
const GRPC_NOT_CONNECTED = [7, 14, 16];

export function explained(error: unknown, settings: Settings): unknown {
  if (error instanceof NamespaceNotFoundError) return noSuchNamespace(error.namespace);
  const cause = error instanceof ServiceError ? error.cause : error;
  if (cause instanceof CountersignError) return cause;
  if (!isGrpcServiceError(cause)) return error;
  if (GRPC_NOT_CONNECTED.includes(cause.code)) return temporalUnreachable(temporalTarget(settings), cause);
  const unprepared = /search attribute|Countersign(Tenant|Agent|State|Batch|Attention)/i.test(cause.details);
  const next = unprepared ? 'Run `countersign migrate`.' : 'Run `countersign doctor`.';
  return new CountersignError('unavailable', `Temporal answered: ${messageOf(cause.details)}. ${next}`, { cause });
}
