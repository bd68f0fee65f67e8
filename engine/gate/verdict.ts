import type { Overlap } from '../../protocol/events.js';
import type { CallResult, Pause } from '../../protocol/task.js';
import type { Sharer } from '../../store/business-keys.js';
import type { Intent } from '../../store/ledger.js';
import type { Asking } from '../../store/requests.js';
import type { Line } from '../holds/lines.js';

export interface Holding {
  line: Line;
  /** Why, and what ends it. */
  detail: string;
  until?: Date;
}

/** What the gate says of one call. `probe`: the call has used its breaker's turn. */
export type Verdict =
  /** A resend has no `intent`, since it sends what the ledger has. */
  | { next: 'claim'; intent?: Intent; probe?: boolean }
  /** `lookAgainInMs` is for a doubt that is still looked up while people are asked. */
  | { next: 'ask'; asking: Asking; lookAgainInMs?: number }
  /** `wakeAt` is a reason of the call's own to look again, such as the deadline of its signatures. */
  | { next: 'hold'; holding: Holding; wakeAt?: Date; probe?: boolean }
  /** `clash` says how it differs from the call that it waits behind. `absent`: its own doubt is over, and nothing was done. */
  | { next: 'wait'; pause: Pause; afterMs: number; clash?: string; absent?: boolean }
  | { next: 'replay'; original: Sharer }
  | { next: 'refuse'; result: CallResult; overlap?: Overlap };
