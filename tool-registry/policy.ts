import { z } from 'zod';
import type { Bounds } from '../protocol/mandate.js';
import { DEFAULT_EXPIRY_MS, type SigningPolicy } from '../protocol/request.js';
import { checked, mistake, positiveDuration } from './checking.js';
import type { EffectKind, ToolDefinition } from './tool.js';

const policies = z
  .array(
    z.strictObject({
      role: z.string().min(1),
      quorum: z.int().min(1).default(1),
      expiresIn: positiveDuration.default(DEFAULT_EXPIRY_MS),
    }),
  )
  .min(1, "expected at least one policy, or 'none'");

/** Reads a tool's `approval`, or what its function returned. Null when nobody has to sign. */
export function signingOf(tool: { name: string; effect: EffectKind }, approval: unknown): SigningPolicy | null {
  const owner = `Tool "${tool.name}"`;
  if (approval === 'none') {
    if (tool.effect !== 'destructive') return null;
    throw mistake(owner, 'approval', "a destructive tool always waits for a signature, so it cannot be 'none'");
  }
  if (!approval) throw mistake(owner, 'approval', "expected a policy, a list of policies or 'none', and got nothing");
  return policyOf(owner, 'approval', approval);
}

/** Reads a policy or a list of them, wherever in a config it stands. */
export function policyOf(owner: string, field: string, policy: unknown): SigningPolicy {
  const list = checked(owner, z.record(z.string(), policies), { [field]: [policy].flat() })[field] ?? [];
  return {
    rules: list.map(({ role, quorum }) => ({ role, quorum })),
    expiresInMs: Math.min(...list.map(({ expiresIn }) => expiresIn)),
  };
}

/** Who may grant these bounds. Throws if the tool takes no mandate, or its function refuses them. */
export function grantorsOf({ name, mandate }: ToolDefinition, bounds: Bounds): SigningPolicy {
  if (!mandate) throw new Error(`${name} has no \`mandate\` policy, which says who may grant one`);
  return policyOf(
    `Tool "${name}"`,
    'mandate',
    typeof mandate === 'function' ? mandate(structuredClone(bounds)) : mandate,
  );
}
