// What a signer can be told beforehand. It takes the database, which a signer need not have.
import type { KeyObject } from 'node:crypto';
import { keyIdOf } from '../../auth/approver-keys.js';
import { whyIneligible } from '../../auth/quorum.js';
import type { Link } from '../../client/link.js';
import { compileApprovers } from '../../config/people.js';
import { roomOf, shortfallsOf } from '../../engine/room.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { normalName } from '../../protocol/names.js';
import { type OpenRequest, rulesFor, type Verdict } from '../../protocol/request.js';
import { deploymentId, publishedConfig } from '../../store/configs.js';

export interface Foresight {
  /** Why neither of the others can find anything. Null if they can. */
  blind: string | null;
  whyCannotSign(request: OpenRequest, verdict: Verdict): string | undefined;
  shortfalls(requests: OpenRequest[]): string[];
}

const blindFor = (blind: string): Foresight => ({ blind, whyCannotSign: () => undefined, shortfalls: () => [] });

async function read(
  { database, settings }: Link,
  key: KeyObject,
  requests: OpenRequest[],
): Promise<Foresight | undefined> {
  if (!database) return blindFor('That takes the database, and DATABASE_URL is not set.');
  const deployment = await deploymentId(database.sql);
  if (requests.some((request) => request.deployment !== deployment))
    return blindFor('DATABASE_URL leads to another deployment.');
  const config = await publishedConfig(database.sql, settings.taskQueue);
  if (!config) return blindFor('No worker has published its config yet.');
  const signer = compileApprovers(config.approvers).get(keyIdOf(key));
  if (!signer) return undefined;
  const tenants = [...new Set(requests.flatMap(({ kind, tenant }) => (kind === 'approval' ? tenant : [])))];
  const rooms = await roomOf(database.sql, config.limits, tenants);
  return {
    blind: null,
    whyCannotSign(request, verdict) {
      const signed = request.signatures.some(
        (signature) => signature.verdict === verdict && normalName(signature.subject) === normalName(signer.subject),
      );
      if (signed) return `${signer.name} has already signed this.`;
      return whyIneligible(signer, rulesFor(request, verdict) ?? [], request);
    },
    shortfalls: (requests) =>
      shortfallsOf(
        config.limits,
        rooms,
        requests.flatMap(({ tool, amount, ...request }) => (tool && amount ? { ...request, tool, amount } : [])),
      ),
  };
}

/** A database that is away must not stop the signing, which does not need it. */
export async function foresee(link: Link, key: KeyObject, requests: OpenRequest[]): Promise<Foresight> {
  const foresight = await read(link, key, requests).catch((error: unknown) =>
    blindFor(`The database could not be read: ${messageOf(error)}`),
  );
  if (foresight) return foresight;
  throw new CountersignError('refused', 'The key belongs to no configured approver. Nothing was signed.');
}
