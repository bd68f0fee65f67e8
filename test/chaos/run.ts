import { setTimeout as sleep } from 'node:timers/promises';
import { resetWorkflow } from '../effects/reset.js';
import { check, readBooks } from './check.js';
import { staffInbox } from './people.js';
import { planRun } from './plan.js';
import { LATEST_COMMIT_MS } from './terms.mjs';
import { startWorld } from './world.js';

const START_EVERY_MS = 100;
const MOST_OPEN_TASKS = 75;

/** Tries until `attempt` returns something: the servers are often away. */
async function persist(signal, attempt) {
  for (;;) {
    signal.throwIfAborted();
    const result = await attempt().catch(() => undefined);
    if (result) return result;
    await sleep(250);
  }
}

async function play(world, rounds, { signal, onProgress }, struck) {
  const { client, temporal, rows } = world;
  const token = await world.stack.token();
  const openTasks = async () => (await rows("select id from tasks where state = 'running'")).map(({ id }) => id);

  async function submit({ id, tool, input, resubmitted, reset, resetAfterMs }) {
    const start = () => persist(signal, () => client.start({ agent: tool, goal: 'Pay.', id, input, token }));
    const { taskId } = await start();
    if (reset) {
      await sleep(resetAfterMs);
      await persist(signal, () => resetWorkflow(temporal, taskId).then(() => ++struck.reset));
    }
    if (resubmitted) await start().then(() => struck.resubmission++);
  }

  let submitting = 0;
  async function submitAll(tasks) {
    for (const task of tasks) {
      submitting++;
      // Only the end of the run's time can make it fail.
      submit(task).then(
        () => submitting--,
        () => {},
      );
      await sleep(START_EVERY_MS);
    }
  }
  const sending = async () => (await rows("select from effects where state = 'in_flight'")).length > 0;
  const idle = async () => submitting === 0 && (await openTasks()).length === 0;

  for (const [number, { tasks, fault }] of rounds.entries()) {
    await persist(signal, async () => (await openTasks()).length + tasks.length <= MOST_OPEN_TASKS);
    onProgress(`Round ${number + 1} of ${rounds.length}: ${fault.kind}`);
    await submitAll(tasks.slice(0, fault.afterTask + 1));
    // A fault that meets idle workers shows nothing.
    await persist(signal, async () => (await sending()) || idle());
    const striking = world.faults[fault.kind](fault, await openTasks());
    await Promise.all([striking, submitAll(tasks.slice(fault.afterTask + 1))]);
    struck[fault.kind]++;
  }

  onProgress('Waiting for the last tasks');
  await persist(signal, idle);
  // The witness is always running.
  const running = "ExecutionStatus = 'Running' and WorkflowId != 'witness:countersign'";
  await persist(signal, async () => (await temporal.workflow.count(running)).count === 0);
}

/** What the faults came to, so that a reader can see that the run was no easy one. The checker uses none of it. */
async function tally(rows) {
  const counts = async (text) => Object.fromEntries((await rows(text)).map(({ name, count }) => [name, Number(count)]));
  return {
    tasks: await counts('select state as name, count(*) from tasks group by 1'),
    appliedByTool: await counts(
      "select tool as name, count(*) from effects where state = 'applied' group by 1 order by 1",
    ),
    doubtsSettledBy: await counts(`
      select source as name, count(*) from (
        select distinct on (key) source from attempts
        where event in ('applied', 'not_applied') and key in (select key from attempts where event = 'unknown')
        order by key, id
      ) as settled group by 1 order by 1`),
    callsStopped: await counts(`
      select case when replayed then 'replayed' else status end as name, count(*) from calls
      where replayed or status in ('conflict', 'rejected') group by 1 order by 1`),
    sends: await counts(`
      select 'made' as name, count(*) from attempts where event = 'sent' union all
      select 'unknown', count(distinct (key, fence)) from attempts where event = 'unknown' union all
      select 'taken over', count(distinct (key, fence)) from attempts where detail::text like '%worker that sent it%'`),
  };
}

/** One run. When `signal` aborts it stops playing, and checks the books as they stand. */
export async function runChaos(options) {
  const startedAt = Date.now();
  const rounds = planRun(options);
  const invoices = rounds.flatMap(({ tasks }) => tasks.flatMap((task) => task.invoices));
  const closers = [];
  try {
    const world = await startWorld(invoices, closers, options.signal);
    const { client, person, bankUrl, rows, takeoversMs, crashes } = world;
    const closing = new AbortController();
    closers.push(() => closing.abort());
    void staffInbox({ client, key: person.key, bankUrl, signal: closing.signal });

    const struck = { kill: 0, pause: 0, postgres: 0, temporal: 0, reset: 0, resubmission: 0 };
    const finished = await play(world, rounds, options, struck).then(
      () => true,
      (error) => (options.signal.aborted ? false : Promise.reject(error)),
    );
    await sleep(LATEST_COMMIT_MS);
    const books = await readBooks(bankUrl, rows);
    const counts = await tally(rows);
    return {
      finished: finished && counts.tasks.completed === options.tasks,
      payments: books.statement.length,
      findings: check(books, person.entry.publicKey),
      ...{ struck, ...counts, takeoversMs, crashes },
      seconds: Math.round((Date.now() - startedAt) / 1000),
    };
  } finally {
    for (const close of closers.reverse()) await close();
  }
}
