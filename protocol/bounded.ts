// Bounds on the time and the memory that another party's answer can take.

/**
 * Rejects after `ms`, or when `outer` aborts, whether or not the work heeds its signal.
 * `AbortSignal.timeout` would keep finished work in memory until it fired, and `AbortSignal.any` while it had a listener.
 */
export async function within<Value>(
  ms: number,
  work: (signal: AbortSignal) => Value | PromiseLike<Value>,
  outer?: AbortSignal,
): Promise<Value> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const { signal } = controller;
  const aborted = new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  const expire = (): void => controller.abort(new DOMException(`no answer within ${ms / 1000} s`, 'TimeoutError'));
  const follow = (): void => controller.abort(outer?.reason);
  const timer = setTimeout(expire, ms);
  outer?.addEventListener('abort', follow);
  try {
    return await Promise.race([aborted, work(signal)]);
  } finally {
    clearTimeout(timer);
    outer?.removeEventListener('abort', follow);
  }
}

/** Wraps a response so that its body fails past `maxBytes`, because client libraries read a body whole. */
export function bounded(response: Response, maxBytes: number): Response {
  if (!response.body) return response;
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`its answer is over the limit of ${maxBytes} bytes`);
      controller.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter), response);
}
