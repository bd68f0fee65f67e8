import { temporalTarget, toolQueueName } from '../../config/temporal.js';
import { checkNamespace } from '../../store/deployment.js';
import { checkWhole, lostTasks } from '../../store/losses.js';
import { checkSchema, type ServerFacts, serverFacts } from '../../store/schema.js';
import { missingSearchAttributes } from '../../temporal/attributes.js';
import { lastPolls } from '../../temporal/inspect.js';
import type { Link } from '../../temporal/link.js';
import { LOOP_QUEUE } from '../../tool-registry/catalog.js';
import { witnessed } from '../maintenance/witnessed.js';
import { fairness } from './fairness.js';
import { after, examine, type Finding, type Verdict } from './finding.js';

/** A poll lasts up to a minute, and Temporal lists a poller for some minutes after its last. */
const POLLER_SILENCE_MS = 90_000;

async function temporalAnswers(link: Link): Promise<Verdict> {
  const { namespace, connectionOptions } = temporalTarget(link.settings);
  await link.use((temporal) => temporal.workflow.count(''));
  return `${connectionOptions.address}, namespace ${namespace}, ${connectionOptions.tls ? 'with' : 'without'} TLS`;
}

async function searchAttributes(link: Link): Promise<Verdict> {
  const missing = await missingSearchAttributes(link);
  if (missing.length === 0) return 'all are registered';
  throw new Error(`Temporal lacks the search attributes ${missing.join(', ')}. Run \`countersign migrate\`.`);
}

async function pollers(link: Link, queue: string): Promise<Verdict> {
  const { taskQueue } = link.settings;
  const loop = queue === LOOP_QUEUE;
  const name = loop ? taskQueue : toolQueueName(taskQueue, queue);
  const polls = await link.use((temporal) => lastPolls(temporal, name, loop ? 'workflow' : 'activity'));
  const { length } = polls.filter((time) => Date.now() - time < POLLER_SILENCE_MS);
  if (length > 0) return `workers on ${name}: ${length}`;
  throw new Error(`No worker polls the task queue "${name}". Start one: \`countersign worker --queues ${queue}\`.`);
}

export async function examineTemporal(link: Link, toolQueues: string[]): Promise<Finding[]> {
  return after(await examine('temporal', () => temporalAnswers(link)), 'search attributes, queues', () => [
    examine('search attributes', () => searchAttributes(link)),
    examine('fairness', () => link.use(fairness)),
    ...[LOOP_QUEUE, ...toolQueues].map((queue) => examine(`queue ${queue}`, () => pollers(link, queue))),
  ]);
}

/**
 * The standby that every commit on Neon waits for. That standby writes to Neon's storage, and the server's disk is only
 * a cache.
 */
const NEON_STORAGE = 'walproposer';

export function durability(facts: ServerFacts): Verdict {
  const { readOnly, fsync, fullPageWrites, encoding, onlyLaggingStandbys } = facts;
  const onNeon = facts.synchronousStandbyNames === NEON_STORAGE;
  const faults = [
    readOnly && 'The server is read-only. Point DATABASE_URL at the primary.',
    !fsync && !onNeon && '`fsync` is off, so a power cut can lose a claim and its payment be made twice. Turn it on.',
    encoding !== 'UTF8' &&
      `The encoding is ${encoding}, in which not every key and result can be kept. Use a database in UTF8.`,
  ].filter(Boolean);
  // Aurora and copy-on-write file systems are safe in spite of these.
  const risks = [
    !fullPageWrites && '`full_page_writes` is off. Turn it on, unless the storage cannot tear a page.',
    onlyLaggingStandbys && 'No standby is synchronous, so a failover can lose claims. Set `synchronous_standby_names`.',
  ].filter(Boolean);
  if (faults.length > 0) throw new Error([...faults, ...risks].join(' '));
  if (risks.length > 0) return { warning: risks.join(' ') };
  return onNeon ? "commits reach Neon's storage" : 'commits reach the disk';
}

async function binding({ sql, settings }: Link): Promise<Verdict> {
  const { namespace } = temporalTarget(settings);
  return (await checkNamespace(sql, namespace)) ? `bound to ${namespace}` : 'the first worker will bind it';
}

export async function examineDatabase(link: Link): Promise<Finding[]> {
  const connection = await examine('postgres', async () => `version ${(await serverFacts(link.sql)).version}`);
  const findings = await after(connection, 'migrations', () => [
    examine('durability', async () => durability(await serverFacts(link.sql))),
    examine('migrations', () => checkSchema(link.sql).then(() => 'up to date')),
  ]);
  return findings.at(-1)?.status === 'ok' ? [...findings, await examine('namespace', () => binding(link))] : findings;
}

/** Whether either store lacks what the other has. */
export async function storesAgree(link: Link): Promise<Verdict> {
  await checkWhole(link.sql, await witnessed(link));
  const lost = await lostTasks(link.sql);
  if (lost > 0) throw new Error(`Temporal has lost the workflows of ${lost} tasks. Run \`countersign recover\`.`);
  return 'the ledger has the latest sends, and no workflow is known to be lost';
}
