import { CompactEncrypt, compactDecrypt } from 'jose';
import { CountersignError } from '../protocol/errors.js';
import type { Calendar } from '../protocol/schedule.js';
import type { Work } from '../protocol/work.js';
import type { DeploymentKey, PublicKeys } from './deployment-keys.js';

/**
 * A task's work and its token are sealed together, so that no store holds a usable token and a copied envelope fits no
 * other task.
 */
export interface Envelope extends Work {
  taskId: string;
  token: string;
  /** Asks for a standing grant, and not for a task. */
  schedule?: Calendar & { name: string };
  /** A schedule's work, started by hand. */
  triggered?: boolean;
}

/** Some of a run's calls, sealed with its token. */
export interface Part {
  run: string;
  token: string;
  lines: { number: number; taskId: string; agent: string; input: unknown }[];
}

const HEADER = { alg: 'ECDH-ES', enc: 'A256GCM', typ: 'countersign-envelope' };

export function seal(contents: object, { sealing }: PublicKeys): Promise<string> {
  return new CompactEncrypt(Buffer.from(JSON.stringify(contents))).setProtectedHeader(HEADER).encrypt(sealing);
}

/** Anyone can seal an envelope, so the contents are untrusted. */
export async function unseal(sealed: string, keys: DeploymentKey[]): Promise<unknown> {
  const allowed = { keyManagementAlgorithms: [HEADER.alg], contentEncryptionAlgorithms: [HEADER.enc] };
  try {
    const { plaintext } = await Promise.any(keys.map(({ opening }) => compactDecrypt(sealed, opening, allowed)));
    return JSON.parse(Buffer.from(plaintext).toString());
  } catch {
    throw new CountersignError(
      'refused',
      "The task was not sealed to this deployment's key. Check COUNTERSIGN_PUBLIC_KEY where tasks are started.",
    );
  }
}
