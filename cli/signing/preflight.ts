// What the service can tell a signer beforehand.
import type { KeyObject } from 'node:crypto';
import { keyIdOf } from '../../auth/approver-keys.js';
import type { OpenRequest, Verdict } from '../../protocol/request.js';
import type { Service } from '../../service/local.js';
import type { Output } from '../../service/table.js';

export type Preflight = Output<'checkSigning'>;

/** With no verdict, a key can sign a request if it can give any of its verdicts. */
export const checkBeforeSigning = (
  service: Service,
  key: KeyObject,
  requests: OpenRequest[],
  verdict?: Verdict,
): Promise<Preflight> =>
  service.call('checkSigning', { keyId: keyIdOf(key), verdict, requests: requests.map(({ id }) => id) });
