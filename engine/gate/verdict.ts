import type { Overlap } from '../../protocol/events.js';
import type { CallResult, Pause } from '../../protocol/task.js';
import type { Sharer } from '../../store/business-keys.js';
import type { Intent } from '../../store/ledger.js';
import type { Asking } from '../../store/requests.js';
import type { Line } from '../holds/lines.js';

export interface Holding {
  line: Line;
  /** Why the call is held, and what ends the hold. */
  detail: string;
  until?: Date;
}

/** What the gate says of one call. `probe` is set if the call has used its turn to test an open breaker. */
export type Verdict =
  /** A resend has no `intent`, since it sends what the ledger has. */
  | { next: 'claim'; intent?: Intent; probe?: boolean }
  /** `lookAgainInMs` is for a doubt that is still looked up while people are asked. */
  | { next: 'ask'; asking: Asking; lookAgainInMs?: number }
  /** `wakeAt` is a reason of the call's own to look again, such as the deadline of its signatures. */
  | { next: 'hold'; holding: Holding; wakeAt?: Date; probe?: boolean }
  /**
   * `clash` says how the call differs from the one that it waits behind. `absent` is set if a lookup has shown that its
   * own send did nothing.
   */
  | { next: 'wait'; pause: Pause; afterMs: number; clash?: string; absent?: boolean }
  | { next: 'replay'; original: Sharer }
  | { next: 'refuse'; result: CallResult; overlap?: Overlap };
