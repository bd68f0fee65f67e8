import { messageOf } from '../../protocol/errors.js';

export interface Finding {
  check: string;
  /** Only `failed` makes the exit code 1. */
  status: 'ok' | 'warning' | 'failed' | 'skipped';
  /** What was found and, unless it is in order, how to mend it. */
  detail: string;
}

/** A check passes with a string, and fails by throwing. */
export type Verdict = string | { warning: string };

export async function examine(check: string, look: () => Verdict | Promise<Verdict>): Promise<Finding> {
  try {
    const verdict = await look();
    if (typeof verdict === 'string') return { check, status: 'ok', detail: verdict };
    return { check, status: 'warning', detail: verdict.warning };
  } catch (error) {
    return { check, status: 'failed', detail: messageOf(error) };
  }
}

/** What depends on a failed check would only repeat its message. */
export async function after(first: Finding, rest: string, more: () => Promise<Finding>[]): Promise<Finding[]> {
  if (first.status !== 'failed') return [first, ...(await Promise.all(more()))];
  return [first, { check: rest, status: 'skipped', detail: `Mend "${first.check}" first.` }];
}
