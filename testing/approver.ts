import { newApproverKey } from '../auth/approver-keys.js';
import type { ApproverEntry } from '../config/define.js';

export interface TestApprover {
  /** For the config's `approvers`. */
  entry: ApproverEntry;
  /** PKCS#8 PEM text, for `client.decide` or for a file to pass as `--key`. */
  key: string;
}

/** An approver with a new key. By default they hold the roles `approver` and `operator` in every tenant. */
export function testApprover(entry: Partial<Omit<ApproverEntry, 'publicKey'>> = {}): TestApprover {
  const { privateKey, publicKey } = newApproverKey();
  return {
    entry: { subject: 'test-approver', roles: ['approver', 'operator'], tenants: ['*'], ...entry, publicKey },
    key: privateKey,
  };
}
