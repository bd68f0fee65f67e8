import { parseDeploymentKeys, parsePublicKey } from '../../auth/deployment-keys.js';
import { parsePayloadKeys } from '../../auth/payload-codec.js';
import type { Settings } from '../../config/settings.js';
import { examine, type Finding, type Verdict } from './finding.js';

function deploymentKey({ deploymentKeys, publicKey }: Settings): Verdict {
  if (publicKey) parsePublicKey(publicKey);
  if (publicKey && !deploymentKeys) {
    return { warning: 'COUNTERSIGN_DEPLOYMENT_KEYS is not set, so no worker can run the loop here.' };
  }
  const keys = parseDeploymentKeys(deploymentKeys);
  const mend = `Set COUNTERSIGN_PUBLIC_KEY to ${keys[0].publicKey}`;
  if (!publicKey) return { warning: `No task can be started from here. ${mend}` };
  const index = keys.findIndex((key) => key.publicKey === publicKey.trim());
  if (index < 0) throw new Error(`The public key fits no deployment secret, so every task would be refused. ${mend}`);
  return index === 0 ? 'the public key fits the secret' : { warning: `The public key fits an older secret. ${mend}` };
}

function payloadKeys(settings: Settings): Verdict {
  const [current] = parsePayloadKeys(settings.payloadKeys).keys();
  return current ? `"${current}" encrypts` : 'none, so Temporal holds plaintext';
}

export function examineKeys(settings: Settings): Promise<Finding[]> {
  return Promise.all([
    examine('deployment key', () => deploymentKey(settings)),
    examine('payload keys', () => payloadKeys(settings)),
  ]);
}
