// What MCP asks of a protected resource beyond the door's own check of a token: RFC 9728, and a check of `Origin`.
import type { HonoRequest, MiddlewareHandler } from 'hono';
import type { GuardedService } from '../../service/guarded.js';
import { Problem } from '../problem.js';

export const MCP_PATH = '/mcp';
export const METADATA_PATH = `/.well-known/oauth-protected-resource${MCP_PATH}`;

const isWebUrl = (text: string): boolean => /^https?:\/\//.test(text) && URL.canParse(text);

/** The URL by which clients know `/mcp`. A proxy may hide that from the door, so an audience that names it comes first. */
function resourceOf({ issuers }: GuardedService, request: HonoRequest): string {
  const named = issuers.flatMap(({ audience }) => audience).filter((each) => isWebUrl(each) && each.endsWith(MCP_PATH));
  const { host } = new URL(request.url);
  const scheme = request.header('x-forwarded-proto')?.startsWith('https') ? 'https' : 'http';
  return named.find((each) => new URL(each).host === host) ?? named[0] ?? `${scheme}://${host}${MCP_PATH}`;
}

export async function metadataOf(service: GuardedService, request: HonoRequest): Promise<object> {
  // The issuer of `dev` is only a name, and no client could sign in there.
  const servers = service.issuers.map(({ issuer }) => issuer).filter(isWebUrl);
  const scopes = await service.toolScopes();
  return {
    resource: resourceOf(service, request),
    resource_name: 'Countersign',
    bearer_methods_supported: ['header'],
    ...(servers.length > 0 && { authorization_servers: servers }),
    ...(scopes.length > 0 && { scopes_supported: scopes }),
  };
}

/** Refuses web pages, and has each challenge say where the metadata is. */
export const protecting =
  (service: GuardedService): MiddlewareHandler =>
  async (c, next) => {
    // The door serves no page, so even an origin that matches `Host` can only be a name that was rebound to it.
    if (c.req.header('origin')) throw new Problem(403, 'refused', 'A web page may not call /mcp. Send no "Origin".');
    await next();
    const challenge = c.res.headers.get('www-authenticate');
    if (!challenge) return;
    const metadata = new URL(`.${METADATA_PATH}`, resourceOf(service, c.req));
    c.header('www-authenticate', `${challenge}${challenge === 'Bearer' ? '' : ','} resource_metadata="${metadata}"`);
  };
