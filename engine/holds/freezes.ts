// Anyone who reaches the database can stop payments. Letting them go again takes an operator's signature.
import { verifyDecision } from '../../auth/decision.js';
import { type Approver, whyCannotLift, whyOutOfOffice } from '../../auth/quorum.js';
import { compileApprovers } from '../../config/people.js';
import { CountersignError } from '../../protocol/errors.js';
import { checkLabel } from '../../protocol/ids.js';
import { limits } from '../../protocol/limits.js';
import { digestOf } from '../../protocol/request.js';
import { excerpt, globMatcher } from '../../protocol/text.js';
import { deploymentId, publishedConfig } from '../../store/configs.js';
import { clockOf, type Database, type Sql } from '../../store/database.js';
import { type Freeze, freezesInForce, type InFlight, insertFreeze, markLifted } from '../../store/freezes.js';
import { heldLines } from '../../store/holds.js';
import { unrecoveredLoss } from '../../store/losses.js';
import type { Line } from './lines.js';

export interface FreezeOrder {
  /** Default: all. */
  tenant?: string | null;
  /** A name or a glob. Default: all. */
  tool?: string | null;
  reason: string;
  /** Who freezes. The name goes on record as it is given. */
  by: string;
}

/** Everything that the signature on an `unfreeze` covers. No request has this kind, so neither passes for the other. */
interface Unfreezing extends Omit<Freeze, 'setAt'> {
  kind: 'unfreeze';
  deployment: string;
  setAt: string;
}

const UNPUBLISHED = 'Lifting it takes a worker, to publish its approvers. Start one: it sends nothing while frozen.';

const invalid = (message: string): Error => new CountersignError('invalid_input', message);
const refused = (why: string): Error => new CountersignError('refused', `The freeze stays. ${why}`);
export const notInForce = (id: string): Error =>
  new CountersignError(
    'not_found',
    `The freeze ${excerpt(id)} was lifted already, or does not exist. \`countersign freeze --list\` has those in force.`,
  );

/** Once this returns, nothing more is claimed, and only the sends in `inFlight` can still go out. */
export async function setFreeze(
  database: Database,
  { tenant = null, tool = null, reason, by }: FreezeOrder,
): Promise<Freeze & { inFlight: InFlight[] }> {
  if (tenant !== null) checkLabel('tenant', tenant);
  checkLabel('name of whoever freezes', by);
  // A pattern that no name can match would report a freeze and stop nothing.
  if (tool !== null && !/^[\w.*-]{1,200}$/.test(tool)) {
    throw invalid(`"${excerpt(tool)}" is not one tool's name, or a pattern such as "pay_*". Nothing was frozen.`);
  }
  if (!reason.trim()) throw invalid('A freeze needs a reason. Nothing was frozen.');
  return insertFreeze(database, {
    tenant: tenant === '*' ? null : tenant,
    tool,
    reason: excerpt(reason.trim(), limits.reasonChars),
    setBy: by,
  });
}

/** How many calls wait under a freeze. Another freeze may cover them too. */
export async function callsHeldBy(sql: Sql, freeze: Pick<Freeze, 'tenant' | 'tool'>): Promise<number> {
  const covered = (await heldLines(sql)).filter(({ line }) => {
    const [hold, tenant, tool]: Line = JSON.parse(line);
    return hold === 'frozen' && (freeze.tenant ?? tenant) === tenant && globMatcher(freeze.tool ?? '*').test(tool);
  });
  return covered.reduce((sum, { count }) => sum + count, 0);
}

/** What an operator signs, with the verdict `approve`, to lift a freeze. */
export async function unfreezingOf(sql: Sql, id: string): Promise<Unfreezing> {
  const freeze = (await freezesInForce(sql)).find((each) => each.id === id);
  if (!freeze) throw notInForce(id);
  if ((await unrecoveredLoss(sql)) === id)
    throw refused('The ledger may still lack sends and stops. Run `countersign recover` first.');
  return { ...freeze, kind: 'unfreeze', deployment: await deploymentId(sql), setAt: freeze.setAt.toISOString() };
}

/** Checks the signature against the approvers that the workers of `taskQueue` have published. */
export async function liftFreeze(database: Database, taskQueue: string, id: string, jws: string): Promise<Approver> {
  const signed = await unfreezingOf(database.sql, id);
  const config = await publishedConfig(database.sql, taskQueue);
  if (!config) throw refused(UNPUBLISHED);
  const verified = await verifyDecision(jws, compileApprovers(config.approvers));
  if ('problem' in verified) throw refused(verified.problem);
  const { decision, signer } = verified;
  if (decision.digest !== digestOf(signed) || decision.verdict !== 'approve') {
    throw refused('The signature is for something other than lifting it.');
  }
  const problem = whyCannotLift(signer, signed) ?? whyOutOfOffice(signer, await clockOf(database.sql));
  if (problem) throw refused(problem);

  const publicKey = String(signer.key.export({ type: 'spki', format: 'pem' }));
  const lifting = { subject: signer.subject, name: signer.name, publicKey, signed, jws };
  if (await markLifted(database, { ...signed, setAt: new Date(signed.setAt) }, lifting)) return signer;
  throw notInForce(id);
}

/** Warns if nobody could lift the freeze, so that an operator can be added before the payments are wanted again. */
export async function lacksOperator(sql: Sql, taskQueue: string, freeze: Freeze): Promise<string | undefined> {
  const config = await publishedConfig(sql, taskQueue);
  if (!config) return UNPUBLISHED;
  const approvers = compileApprovers(config.approvers);
  const canLift = (approver: Approver): boolean =>
    !whyCannotLift(approver, freeze) && !whyOutOfOffice(approver, freeze.setAt);
  if ([...approvers.values()].some(canLift)) return undefined;
  return `No approver can lift ${freeze.id}. Give one the role operator and the tenant ${freeze.tenant ?? "'*'"}, and restart a worker.`;
}
