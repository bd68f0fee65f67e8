import type { AsRow, Particulars } from './particulars.js';

/** One claim. Both parts are in activities' IDs or results anyway, so neither is a secret. */
export interface Mark {
  key: string;
  fence: number;
}

/** What the witness keeps of a send: enough to hold its business key and its share of the limits again. */
export interface Send extends Mark, AsRow<Particulars> {
  taskId: string;
  tenant: string;
  subject: string;
  agent: string;
  fingerprint: string;
  step: number;
  tool: string;
  label: string;
  argsHash: string;
  undoes: string | null;
  sentAt: string;
  quietAt: string;
}
