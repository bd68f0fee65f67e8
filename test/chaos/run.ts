import { writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { resetWorkflow } from '../effects/reset.js';
import { newRecords, readBooks } from './books.js';
import { check } from './check.js';
import { hireClerk } from './clerk.js';
import { faultsOf } from './faults.js';
import { persist } from './persist.js';
import { planRun } from './plan.js';
import { staffInbox } from './signers.js';
import { tally } from './tally.js';
import { LATEST_COMMIT_MS } from './terms.mjs';
import { startWorld } from './world.js';

const START_EVERY_MS = 100;
const REPORT_EVERY_MS = 15_000;
const GROUP_LOOKS = 80;
const MOST_OPEN_TASKS = 75;
/** A workflow that was lost with Temporal cannot be reset. */
const RESET_TRIES = 20;

/** All that is still under way. The witness is always running. */
async function unfinished({ rows, bank, temporal }, clerk) {
  const stored = await rows(`
    select 'the task ' || id as name from tasks where state = 'running'
    union all select 'the doubt ' || key from effects where state in ('in_flight', 'unknown')
    union all select 'the request ' || id from requests where outcome is null
    union all select 'the watch ' || key from watches
    union all select 'the undo of ' || task_id from undos where ended_at is null
    union all select 'an event of ' || coalesce(task_id, 'a freeze') from events
    union all select 'a notice for ' || hook from notices`);
  const names = stored.map(({ name }) => name);
  for await (const { workflowId } of temporal.workflow.list({ query: "ExecutionStatus = 'Running'" }))
    if (!workflowId.startsWith('witness:')) names.push(`the workflow ${workflowId}`);
  if ((await bank.ask('books')).returnsDue > 0) names.push('a return');
  return clerk.idle() ? names : [...names, "the clerk's errands"];
}

async function play(world, { clerk, faults, struck }, rounds, { signal, onProgress }) {
  const { temporal, rows } = world;
  const openTasks = async () => (await rows("select id from tasks where state = 'running'")).map(({ id }) => id);
  const count = (kind) => (struck[kind] = (struck[kind] ?? 0) + 1);

  async function submit(tasks) {
    const [task] = tasks;
    await (task.filed ? clerk.submitRun(tasks) : clerk.submit(task));
    if (task.reset) {
      await sleep(task.resetAfterMs);
      let tries = 0;
      const reset = async () => {
        const [{ id }] = await rows(`select coalesce(run, id) as id from tasks where id = 'acme/${task.id}'`);
        await resetWorkflow(temporal, id);
        return count('reset');
      };
      await persist(signal, async () => ++tries > RESET_TRIES || reset());
    }
    for (const each of tasks) if (each.resubmitted) await clerk.resubmit(each).then(() => count('resubmission'));
  }

  let submitting = 0;
  function begin(tasks) {
    submitting++;
    // Only the end of the run's time can make it fail.
    submit(tasks).then(
      () => submitting--,
      () => {},
    );
  }
  async function submitSingly(tasks) {
    for (const task of tasks.filter(({ filed }) => !filed)) {
      begin([task]);
      await sleep(START_EVERY_MS);
    }
  }
  const inFlight = (where) =>
    rows(`select from effects join tasks on id = task_id where effects.state = 'in_flight' ${where}`);
  const sending = async () => (await inFlight('')).length > 0;
  const inMidGroup = async () => (await inFlight('and run is not null')).length > 1;
  const workflows = async () =>
    (await rows("select distinct coalesce(run, id) as id from tasks where state = 'running'")).map(({ id }) => id);
  const idle = async () => submitting === 0 && (await openTasks()).length === 0;

  for (const [number, { tasks, fault }] of rounds.entries()) {
    await persist(signal, async () => (await openTasks()).length + tasks.length <= MOST_OPEN_TASKS);
    onProgress(`Round ${number + 1} of ${rounds.length}: ${fault.kind}`);
    await faults.prepare(fault);
    await submitSingly(tasks.slice(0, fault.afterTask + 1));
    const lines = tasks.filter(({ filed }) => filed);
    if (lines.length > 0) begin(lines);
    // A fault that meets idle workers shows nothing. It waits for a group of the run, and failing that for any send.
    let looks = 0;
    const ripe = async () => {
      if (await inMidGroup()) return count(`${fault.kind} in mid-group`);
      return ++looks > GROUP_LOOKS && (looks > 2 * GROUP_LOOKS || (await sending()) || idle());
    };
    await persist(signal, ripe, 50);
    const striking = faults.strike[fault.kind](fault, await persist(signal, workflows));
    await Promise.all([striking, submitSingly(tasks.slice(fault.afterTask + 1))]);
    count(fault.kind);
  }

  let reportedAt = 0;
  async function quiet() {
    const left = await unfinished(world, clerk);
    if (left.length > 0 && Date.now() - reportedAt > REPORT_EVERY_MS) {
      reportedAt = Date.now();
      onProgress(`Waiting for ${left.length} things, such as ${left.slice(0, 5).join(', ')}`);
    }
    return submitting === 0 && left.length === 0;
  }
  // Twice, since work passes from one store to the other between two readings.
  const over = async () => {
    await clerk.lookAtUnwatched();
    return (await quiet()) && sleep(LATEST_COMMIT_MS).then(clerk.lookAtUnwatched).then(quiet);
  };
  await persist(signal, over, 500);
}

/** One run. When `signal` aborts it stops playing, and checks the books as they stand. */
export async function runChaos(options) {
  const startedAt = Date.now();
  const rounds = planRun(options);
  const tasks = rounds.flatMap((round) => round.tasks);
  const invoices = tasks.flatMap((task) => task.invoices);
  const [records, closers, struck] = [newRecords(), [], {}];
  try {
    const world = await startWorld(invoices, records, closers);
    const closing = new AbortController();
    closers.push(() => closing.abort());
    void staffInbox(world, new Map(invoices.map((invoice) => [invoice.id, invoice])), records, closing.signal);
    const clerk = hireClerk(world, records, options.signal);
    const faults = faultsOf(world, clerk, records, options.signal);

    const finished = await play(world, { clerk, faults, struck }, rounds, options).then(
      () => true,
      (error) => (options.signal.aborted ? false : Promise.reject(error)),
    );
    const books = await readBooks(world, records, tasks);
    if (options.books) await writeFile(options.books, JSON.stringify(books));
    return {
      finished,
      unfinished: finished ? [] : await unfinished(world, clerk),
      payments: books.statement.filter(({ kind }) => kind === 'payment').length,
      ...check(books),
      struck,
      counts: await tally(world.rows, books),
      takeoversMs: faults.takeoversMs,
      crashes: world.crashes,
      seconds: Math.round((Date.now() - startedAt) / 1000),
    };
  } finally {
    for (const close of closers.reverse()) await close();
  }
}
