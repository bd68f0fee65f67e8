import type { Grant } from '../../auth/identity.js';
import type { LoopServices } from '../services.js';
import { refusal } from './caller.js';

/**
 * Tools outside a caller's scopes are hidden, so a token with none would seem to meet an agent that lacks them.
 * It is refused only where that is surely a mistake: it has no claim for scopes at all, and could use no tool.
 */
export function checkScopes({ agents, log }: LoopServices, taskId: string, agent: string, grant: Grant): void {
  if (grant.scopes.length > 0) return;
  const tools = [...(agents.get(agent)?.tools.values() ?? [])];
  const hidden = tools.filter(({ scopes }) => scopes.length > 0);
  const [example] = hidden;
  if (!example) return;

  const absent = grant.absentScopeClaims?.map((name) => `"${name}"`).join(' or ');
  const cause =
    `The token has no scopes${absent ? `, as it has no ${absent} claim` : ''}, and ${hidden.length} of the ` +
    `${tools.length} tools of the agent "${agent}" need some: ${example.name} needs ${example.scopes.join(', ')}. ` +
    'Ask your identity provider for them, or name their claim in `identity.claims.scopes`.';
  if (absent && hidden.length === tools.length) throw refusal(cause);
  log.warn({ taskId, tenant: grant.tenant, cause }, 'A token has no scopes, so tools are hidden.');
}
