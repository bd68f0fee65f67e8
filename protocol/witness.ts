import type { Money } from './money.js';

/** One claim. Both parts are in activities' IDs or results anyway, so neither is a secret. */
export interface Mark {
  key: string;
  fence: number;
}

/** What the witness keeps of a send: enough to hold its business key and its share of the limits again. */
export interface Send extends Mark {
  taskId: string;
  tenant: string;
  subject: string;
  agent: string;
  fingerprint: string;
  step: number;
  tool: string;
  label: string;
  argsHash: string;
  businessKey: string | null;
  amount: Money | null;
  payee: string | null;
  undoes: string | null;
  sentAt: string;
  quietAt: string;
}
