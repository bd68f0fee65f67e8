import type { SeenCall } from '../../store/transcript.js';

type Fingerprinted = Pick<SeenCall, 'tool' | 'argsHash'>;

const fingerprint = ({ tool, argsHash }: Fingerprinted): string => `${tool} ${argsHash}`;

/**
 * Tells whether a call would be made more than `maxRepeats` times with no progress in between, which also catches
 * cycles. Progress is a write that this task has not made before, or an operator's guidance.
 */
export function loopDetector(earlier: SeenCall[], maxRepeats: number): (call: Fingerprinted) => boolean {
  const written = new Set<string>();
  const repeats = new Map<string, number>();
  for (const call of earlier) {
    const seen = fingerprint(call);
    const newWrite = call.mutating && call.status === 'ok' && !call.replayed && !written.has(seen);
    if (newWrite) written.add(seen);
    if (newWrite || call.status === 'loop_detected') repeats.clear();
    if (call.status !== 'loop_detected') repeats.set(seen, (repeats.get(seen) ?? 0) + 1);
  }
  return (call) => (repeats.get(fingerprint(call)) ?? 0) >= maxRepeats;
}
