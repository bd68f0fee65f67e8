import type { Link } from '../../client/link.js';
import { missingSearchAttributes } from '../../client/prepare.js';
import { lastPolls } from '../../client/workflows.js';
import { temporalTarget, toolQueueName } from '../../config/temporal.js';
import { checkSchema } from '../../store/schema.js';
import { LOOP_QUEUE } from '../../tool-registry/catalog.js';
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
  throw new Error(`Temporal lacks the Keyword attributes ${missing.join(', ')}. Run \`countersign migrate\`.`);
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
    ...[LOOP_QUEUE, ...toolQueues].map((queue) => examine(`queue ${queue}`, () => pollers(link, queue))),
  ]);
}

export async function examineDatabase(link: Link): Promise<Finding[]> {
  const connection = await examine('postgres', async () => {
    const [row] = await link.sql<{ serverVersion: string }>`show server_version`;
    return `version ${row?.serverVersion}`;
  });
  return after(connection, 'migrations', () => [
    examine('migrations', () => checkSchema(link.sql).then(() => 'up to date')),
  ]);
}
