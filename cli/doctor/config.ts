import { parseDeploymentKeys, parsePublicKey } from '../../auth/deployment-keys.js';
import { parsePayloadKeys } from '../../auth/payload-codec.js';
import type { Agent } from '../../config/agents.js';
import type { Settings } from '../../config/settings.js';
import type { Setup } from '../../config/setup.js';
import { ask } from '../../models/ask.js';
import { after, examine, type Finding, type Verdict } from '../../service/doctor/finding.js';
import { mintDevToken } from '../dev/folder.js';
import { withSetup } from '../tools/setup.js';

const MODEL_DEADLINE_MS = 30_000;

function identity(setup: Setup, besideDev: boolean): Verdict {
  if (setup.identity) return `tokens from ${setup.identity.issuer}`;
  const problem = 'The config has no `identity`, which `countersign worker` needs. Add one.';
  if (besideDev) return { warning: problem };
  throw new Error(problem);
}

function approvers({ approvers: { size }, warnings }: Setup, besideDev: boolean): Verdict {
  const mend = 'Add approvers to the config: `countersign keys new` prints an entry.';
  if (size === 0 && besideDev) return { warning: `Only the development approver can sign. ${mend}` };
  if (warnings.length > 0) throw new Error(`${warnings.join(' ')} ${mend}`);
  return `${size}, who can meet every fixed policy`;
}

function notify(setup: Setup): Verdict {
  if (setup.hooks.length > 0) return `events go to ${setup.hooks.map(({ name }) => name).join(', ')}`;
  return {
    warning:
      'The config has no `notify`, so nobody is told of a request, or of a payment that was not made. Only the log has them. Add one, such as `slack({ url, inbox })` or `webhook({ url, secret })`.',
  };
}

/** One short, real request, because nothing less shows that the key, the name and the quota are good. */
async function model({ model, providerOptions, maxOutputTokens }: Agent): Promise<Verdict> {
  if (model.provider === 'countersign.testing') return { warning: 'It is a scripted stand-in, and was not asked.' };
  const question = { instructions: 'Answer in one word.', opening: 'Are you there?', turns: [], tools: [] };
  const signal = AbortSignal.timeout(MODEL_DEADLINE_MS);
  const answer = await ask(model, { ...question, providerOptions, maxOutputTokens, signal });
  if (answer.kind === 'reply') return `${model.modelId} answers`;
  const suspects = answer.fault === 'auth' ? 'API key and quota' : 'URL and name';
  throw new Error(`${model.modelId} does not answer (${answer.message}). Check the model's ${suspects}.`);
}

export async function examineConfig(file: string | undefined): Promise<{ findings: Finding[]; setup?: Setup }> {
  let setup: Setup | undefined;
  const loaded = await examine('config', async () => {
    setup = await withSetup(file, (checked) => checked);
    return `agents: ${setup.agents.size}, tools: ${setup.catalog.size}`;
  });
  const besideDev = (await mintDevToken()) !== undefined;
  const parts = (checked: Setup): Promise<Finding>[] => [
    examine('identity', () => identity(checked, besideDev)),
    examine('approvers', () => approvers(checked, besideDev)),
    examine('notify', () => notify(checked)),
    ...[...checked.agents.values()].map((agent) => examine(`model of ${agent.name}`, () => model(agent))),
  ];
  const findings = await after(loaded, 'identity, approvers, notify, models', () => (setup ? parts(setup) : []));
  return { findings, setup };
}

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
