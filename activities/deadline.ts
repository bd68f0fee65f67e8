/** Aborts when `signal` does, or after `ms`. */
export function withDeadline(signal: AbortSignal, ms: number): AbortSignal {
  const timeout = AbortSignal.timeout(ms);
  // Node 20 collects a timeout that only `AbortSignal.any` holds, and it then never fires. A listener keeps it.
  timeout.addEventListener('abort', () => {}, { once: true });
  return AbortSignal.any([signal, timeout]);
}
