/**
 * Rejects after `ms`, or when `outer` aborts, whether or not the work heeds its signal.
 * `AbortSignal.timeout` cannot be cleared, and would keep finished work in memory until it fired.
 */
export async function within<Value>(
  ms: number,
  work: (signal: AbortSignal) => Value | PromiseLike<Value>,
  outer?: AbortSignal,
): Promise<Value> {
  outer?.throwIfAborted();
  const deadline = new AbortController();
  const timer = setTimeout(
    () => deadline.abort(new DOMException(`no answer within ${ms / 1000} s`, 'TimeoutError')),
    ms,
  );
  const signal = outer ? AbortSignal.any([outer, deadline.signal]) : deadline.signal;
  let giveUp = (): void => {};
  const aborted = new Promise<never>((_, reject) => {
    giveUp = () => reject(signal.reason);
    signal.addEventListener('abort', giveUp);
  });
  try {
    return await Promise.race([aborted, work(signal)]);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', giveUp);
  }
}
