import {
  Client,
  Connection,
  type ConnectionOptions,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
} from '@temporalio/client';
import { type TemporalTarget, temporalUnreachable } from '../../config/temporal.js';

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
export async function connectTo(target: TemporalTarget, closed: AbortSignal): Promise<Client> {
  const { connectionOptions, namespace, dataConverter } = target;
  try {
    const interceptors = [retryingUntil(closed)];
    const connection = await Connection.connect({ ...connectionOptions, interceptors, connectTimeout: '3s' });
    return new Client({ connection, namespace, dataConverter });
  } catch (error) {
    throw temporalUnreachable(target, (await whyUnreachable(connectionOptions)) ?? error);
  }
}
