import { createPublicKey } from 'node:crypto';
import { newApproverKey, readPrivateKey, standInFor } from '../../auth/approver-keys.js';
import type { ApproverEntry, Config } from '../../config/define.js';
import type { StandIn } from '../../protocol/passkey.js';
import type { SigningPolicy } from '../../protocol/request.js';
import type { Tool } from '../../tool-registry/catalog.js';
import { policyOf } from '../../tool-registry/policy.js';
import { note } from '../output.js';
import { withSetup } from '../tools/setup.js';
import { APPROVER_KEY, DEV_APPROVER, devFile, lasting } from './folder.js';

const PASSKEY = 'passkey.pem';

/** A config that has been checked, with the tools of its MCP servers too. */
export interface Project {
  config: Config;
  tools: Tool[];
}

export function loadProject(file: string | undefined): Promise<Project> {
  return withSetup(file, ({ catalog }, config) => ({ config, tools: [...catalog.values()] }));
}

export const scopesOf = (tools: Tool[]): string[] => [...new Set(tools.flatMap(({ scopes }) => scopes))];

function fixedPolicies({ name, signing, handlers: { mandate } }: Tool): SigningPolicy[] {
  const grantors = mandate && typeof mandate !== 'function' ? [policyOf(name, 'mandate', mandate)] : [];
  return signing ? [signing, ...grantors] : grantors;
}

function devApprover(tools: Tool[]): ApproverEntry {
  const key = readPrivateKey(lasting(APPROVER_KEY, () => newApproverKey().privateKey));
  const named = tools.flatMap(fixedPolicies).flatMap(({ rules }) => rules.map(({ role }) => role));
  return {
    subject: DEV_APPROVER,
    name: 'Development approver',
    publicKey: createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString(),
    roles: [...new Set(['approver', 'operator', ...named])],
    tenants: ['*'],
  };
}

/** A config that lists approvers gets no other. `standIn` is the key with which the inbox at `origin` signs for ours. */
export function withApprover({ config, tools }: Project, origin: string): { config: Config; standIn?: StandIn } {
  if (config.approvers?.length) return { config };
  const approver = devApprover(tools);
  note(
    `The config lists no approvers, so a development approver signs as ${approver.roles.join(', ')}: pass --key ${devFile(APPROVER_KEY)}`,
  );
  const undecided = tools.filter(({ signing }) => signing === undefined).map(({ name }) => name);
  if (undecided.length > 0) {
    note(
      `The approval of ${undecided.join(', ')} is a function. If it asks for other roles, list approvers in the config.`,
    );
  }
  const { standIn, ...passkey } = standInFor(
    lasting(PASSKEY, () => newApproverKey().privateKey),
    origin,
  );
  return { config: { ...config, approvers: [approver, { ...approver, ...passkey }] }, standIn };
}
