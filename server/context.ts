import type { VerifyToken } from '../auth/identity.js';
import type { Approvers } from '../auth/quorum.js';
import type { Link } from '../client/link.js';
import type { Logger } from '../protocol/log.js';
import type { Database } from '../store/database.js';
import type { Endings } from './endings.js';
import type { Quota } from './quota.js';
import type { Probe } from './stores.js';

/** All that a route can reach. It has no tool, and no key but public ones. */
export interface Context {
  link: Link;
  database: Database;
  approvers: Approvers;
  verifyToken: VerifyToken;
  probes: { postgres: Probe; temporal: Probe };
  quota: Quota;
  endings: Endings;
  log: Logger;
}
