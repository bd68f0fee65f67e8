// All that asks a passkey for a touch. Each digest is worked out here, from the very object that the screen has shown.
import {
  type Choice,
  decisionOn,
  decisionOnList,
  followList,
  type ListEntry,
  type ListOutcome,
} from '../protocol/decision.js';
import { byteLength } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { fragmentOf, keyAt } from '../protocol/links.js';
import {
  type Authenticator,
  authenticatorOf,
  fromBase64Url,
  type Passkey,
  signWithPasskey,
  toBase64Url,
} from '../protocol/passkey.js';
import type { OpenRequest } from '../protocol/request.js';
import type { Output } from '../service/table.js';
import { call, currentSession, DoorError, keepSession, settings } from './door.js';

export type Receipt = Output<'sendDecisions'>['receipts'][number];

/** ES256, EdDSA and RS256, as COSE numbers them. */
const ALGORITHMS = [-7, -8, -257];
const WAIT = '1s';
const UNCONFIRMED = { counted: null, closed: false, message: 'The server gave no answer.' };

async function prompted(ask: () => Promise<Credential | null>): Promise<PublicKeyCredential> {
  if (!globalThis.PublicKeyCredential)
    throw new Error('This browser cannot use passkeys here. Open the page over https, in an up-to-date browser.');
  return ask().then(
    (credential) => credential as PublicKeyCredential,
    (error: Error) => {
      throw error.name === 'NotAllowedError'
        ? new Error('The passkey was not confirmed, so nothing was signed.')
        : error;
    },
  );
}

const device: Authenticator = async (challenge) => {
  const id = currentSession()?.passkeyId;
  const allowCredentials = id ? [{ type: 'public-key' as const, id: fromBase64Url(id) }] : [];
  const credential = await prompted(() =>
    navigator.credentials.get({ publicKey: { challenge, allowCredentials, userVerification: 'required' } }),
  );
  const { authenticatorData, clientDataJSON, signature } = credential.response as AuthenticatorAssertionResponse;
  return {
    id: credential.id,
    authenticatorData: toBase64Url(authenticatorData),
    clientDataJSON: toBase64Url(clientDataJSON),
    signature: toBase64Url(signature),
  };
};

/** Moves a stand-in's key from the address into this browser, where links to any screen then find it. */
export function keepStandInKey(): void {
  const key = keyAt(location.hash);
  if (!key || !settings.standIn) return;
  localStorage.setItem(settings.standIn.id, key);
  history.replaceState(null, '', fragmentOf({ name: 'inbox' }));
}

const touch: Authenticator = (challenge) => {
  if (!settings.standIn) return device(challenge);
  const privateKey = localStorage.getItem(settings.standIn.id);
  if (privateKey) return authenticatorOf({ ...settings.standIn, privateKey })(challenge);
  throw new Error("This browser lacks the development key. Open the inbox's whole address, as your terminal shows it.");
};

export async function signIn(): Promise<void> {
  const { nonce } = await call('beginSignIn', {});
  let passkeyId = '';
  const signed = await signWithPasskey('signIn', { nonce: String(nonce) }, async (challenge) => {
    const assertion = await touch(challenge);
    passkeyId = assertion.id;
    return assertion;
  });
  keepSession({ ...(await call('signIn', { signed })), passkeyId });
}

export async function signOut(): Promise<void> {
  await call('signOut', {}).catch(() => {});
  sessionStorage.clear();
  keepSession(undefined);
}

export async function makePasskey(subject: string, name: string): Promise<{ publicKey: string; passkey: Passkey }> {
  const random = (): Uint8Array<ArrayBuffer> => crypto.getRandomValues(new Uint8Array(32));
  const options: PublicKeyCredentialCreationOptions = {
    challenge: random(),
    rp: { name: 'Countersign' },
    // With an ID that it has seen, a device would replace a passkey that may be in use.
    user: { id: random(), name: subject, displayName: name },
    pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: 'public-key', alg })),
    authenticatorSelection: { residentKey: 'required', userVerification: 'required' },
  };
  const { id, response } = await prompted(() => navigator.credentials.create({ publicKey: options }));
  const spki = (response as AuthenticatorAttestationResponse).getPublicKey();
  if (!spki) throw new Error('This browser cannot read the key that was made. Try another browser.');
  const publicKey = `-----BEGIN PUBLIC KEY-----\n${btoa(String.fromCharCode(...new Uint8Array(spki)))}\n-----END PUBLIC KEY-----\n`;
  return { publicKey, passkey: { id, origin: location.origin } };
}

/** A signature that has left the page may count, unless the door has said that it refuses it. */
function unlessRefused(error: unknown): undefined {
  if (error instanceof DoorError && error.status >= 400 && error.status < 500) throw error;
}

export async function decide(request: OpenRequest, choice: Choice): Promise<Receipt> {
  const jws = await signWithPasskey('decision', decisionOn(request, choice), touch);
  if (byteLength(jws) > limits.decisionBytes) throw new Error('That is too long to send. Shorten it.');
  const answer = await call('sendDecisions', { decisions: [jws] }, request.tenant).catch(unlessRefused);
  return answer?.receipts[0] ?? UNCONFIRMED;
}

/** One touch for all the entries. */
export async function decideAll(
  { tenant, entries, reason }: { tenant: string; entries: ListEntry[]; reason?: string },
  onProgress: (judged: number) => void,
): Promise<ListOutcome['receipts']> {
  const decision = await signWithPasskey('decision', decisionOnList(tenant, entries, reason), touch);
  onProgress(0);
  const sent = await call('sendDecisionList', { decision, entries, wait: WAIT }, tenant).catch(unlessRefused);
  if (!sent) return [{ ...UNCONFIRMED, places: [...entries.keys()] }];
  return followList(sent, (id) => call('getDecisionList', { id, wait: WAIT }, tenant), onProgress);
}

export type Freeze = Output<'listFreezes'>['freezes'][number];

/** Signs the freeze as it was shown, under a kind that no request has. Only the deployment is taken on the door's word. */
export async function lift({ id, tenant, tool, reason, setBy, setAt }: Freeze, actingIn: string): Promise<void> {
  const { deployment } = (await call('getUnfreezing', { id }, actingIn)).unfreezing;
  const signed = { id, tenant, tool, reason, setBy, setAt, deployment, kind: 'unfreeze' };
  const decision = await signWithPasskey('decision', decisionOn(signed, { verdict: 'approve' }), touch);
  await call('unfreeze', { id, decision }, actingIn);
}
