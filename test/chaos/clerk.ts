// A stand-in for whoever starts the payments and follows them up. They look at an invoice only when an event, a
// command or a runbook gives them cause, so a payment that ends without a word stays unpaid for the checker to find.
import { setTimeout as sleep } from 'node:timers/promises';
import { persist } from './persist.js';
import { callOf, WIRES } from './terms.mjs';

const MOST_TRIES = 8;
const ENDS = ['completed', 'failed', 'cancelled'];

export function hireClerk({ client, cli, bank, token, postbox }, { starts }, signal) {
  /** By invoice: its plan, its latest task, and whether there is news that it may be unpaid. */
  const files = new Map();
  const fileOfTask = new Map();
  /** Payments that `recover` entered. The runbook says that nothing watches those. */
  const unwatched = new Set();
  let releasedSinceBackup = [];
  let busy = 0;
  const commands = new Set();
  let away;

  /** Only the end of the run's time can make an errand fail. */
  function errand(work) {
    busy++;
    work().then(
      () => busy--,
      () => {},
    );
  }

  async function command(...args) {
    while (away) await away;
    const running = cli(...args);
    commands.add(running);
    const answer = await running.finally(() => commands.delete(running));
    return answer.error && !['refused', 'conflict', 'not_found'].includes(answer.error.code) ? undefined : answer;
  }

  function startRun(plans) {
    const calls = plans.map(({ id, tool, owes }) => ({ ...callOf(0, tool, owes), id }));
    return persist(signal, () => client.run({ id: plans[0].batch, calls, token }));
  }

  function start({ plan, id, tries }) {
    const { tool, owes, calls, fails, direct, filed } = plan;
    if (filed && tries === 1) return startRun([plan]).then(() => persist(signal, () => client.status(`acme/${id}`)));
    const input = { tool, owes, ...(tries === 1 ? { calls, fails } : { calls: [] }) };
    const ask = () =>
      direct
        ? client.call({ ...callOf(0, tool, owes), id, token })
        : client.start({ agent: tool, goal: 'Pay.', id, input, token });
    return persist(signal, ask);
  }

  function nextTry(file) {
    const tries = file.tries + 1;
    const id = tries === 1 ? file.plan.id : `${file.plan.id}-try-${tries}`;
    Object.assign(file, { tries, id, ended: false });
    fileOfTask.set(`acme/${id}`, file);
    starts.push({ invoice: file.plan.id, taskId: `acme/${id}`, at: Date.now() });
    return file;
  }

  function open(plan) {
    const file = { plan, tries: 0 };
    files.set(plan.id, file);
    return nextTry(file);
  }

  const standing = async ({ plan }) =>
    (await persist(signal, () => bank.ask(`paid/${plan.id}`))).find(({ back }) => back.length === 0);

  function followUp(file) {
    if (!file.flagged || !file.ended || file.looking || file.plan.dropped || file.tries >= MOST_TRIES) return;
    Object.assign(file, { flagged: false, looking: true });
    errand(async () => {
      await sleep(1000 * (file.tries - 1));
      if (!(await standing(file))) await start(nextTry(file));
      file.looking = false;
      followUp(file);
    });
  }

  /** A release is refused while the effect is in doubt. */
  async function release(payment) {
    const { reference: key, invoice } = payment;
    const ask = async () => {
      const answer = await command('effects', 'release', key, '--reason', `${key} for ${invoice} came back.`);
      return answer && !/is (unknown|in flight)/.test(answer.error?.message) && answer;
    };
    await persist(signal, ask, 3000);
    releasedSinceBackup.push(payment);
  }

  async function refund(file) {
    const payment = await standing(file);
    if (!payment || WIRES.includes(payment.tool)) return;
    await persist(signal, () => bank.ask(`payments/${payment.reference}`, 'DELETE'));
    await release(payment);
  }

  const undo = (taskId) =>
    persist(signal, () => command('undo', taskId, '--reason', 'The wrong run.', '--by', 'clerk'));

  function noteEnd(file, taskId) {
    if (taskId !== `acme/${file.id}` || file.ended) return;
    file.ended = true;
    if (file.tries === 1 && file.plan.undone) errand(() => undo(taskId));
    if (file.tries === 1 && file.plan.refunded) errand(() => refund(file));
  }

  postbox.on('event', (event) => {
    const own = fileOfTask.get(event.taskId);
    if (own && ['task.completed', 'task.failed'].includes(event.type)) noteEnd(own, event.taskId);
    const released = event.type === 'request.closed' && event.request.kind === 'release';
    const invoice = released ? event.request.detail.match(/invoice-\d+/)[0] : event.businessKey?.replace('pay:', '');
    const about = files.get(invoice) ?? own;
    const bad = released || ['task.failed', 'effect.not_done', 'effect.returned', 'effect.undone'].includes(event.type);
    if (about && bad) about.flagged = true;
    for (const file of [own, about]) if (file) followUp(file);
  });

  /** Running the file again starts what is missing, and shows how the rest stands. */
  async function runAgain(file, forgotten) {
    const { id } = file;
    const taskId = `acme/${id}`;
    // The ledger has no row of a forgotten task, unless `recover` has entered one as ended.
    const isOver = () =>
      client.status(taskId).then(
        ({ status }) => ENDS.includes(status),
        ({ code }) => code === 'not_found',
      );
    if (forgotten) await persist(signal, isOver, 1000);
    const { status, effects } = await start({ ...file });
    if (!ENDS.includes(status)) return;
    if (!effects.some((effect) => effect.status === 'applied')) file.flagged = true;
    noteEnd(file, taskId);
    followUp(file);
  }

  return {
    submit: (plan) => start(open(plan)),
    submitRun(plans) {
      for (const plan of plans) open(plan);
      return startRun(plans);
    },
    resubmit: (plan) => start({ plan, id: plan.id, tries: 1 }),
    idle: () => busy === 0,
    /** With no command running, as while the database is restored. */
    async standingBack(work) {
      const working = Promise.allSettled(commands).then(work);
      away = working.catch(() => {});
      return working.finally(() => (away = undefined));
    },
    beforeBackup() {
      releasedSinceBackup = [];
    },
    afterLoss({ entered, forgotten, freeze }) {
      for (const file of files.values())
        if (!file.ended) errand(() => runAgain(file, forgotten.includes(`acme/${file.id}`)));
      for (const { key } of entered) unwatched.add(key);
      if (freeze) for (const payment of releasedSinceBackup.splice(0)) errand(() => release(payment));
    },
    /** At the month's end, holds the payments that nothing watches against the bank. */
    async lookAtUnwatched() {
      for (const key of unwatched) {
        const payment = await bank.ask(`payments/${key}`);
        if (payment?.status === 'returned' && unwatched.delete(key)) errand(() => release(payment));
      }
    },
  };
}
