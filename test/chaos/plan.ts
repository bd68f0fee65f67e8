// All that the seed decides. When each thing happens is up to the machine.
import fc from 'fast-check';
import { MODES } from '../support/bank-tools.mjs';
import { FRAUD_ACCOUNT, LATEST_COMMIT_MS, LIAR, LONGEST_PAUSE_MS, needsApproval, TIMEOUT_MS } from './terms.mjs';

const FAULTS = ['kill', 'pause', 'postgres', 'temporal'];
const MISHAPS = ['lostRequest', 'lostAnswer', 'lateCommit', 'slowCommit', 'slowAnswer', 'rateLimit'];
const MOST_TASKS_PER_ROUND = 25;

const between = (min, max) => fc.integer({ min, max });
const oneIn = (count) => between(1, count).map((drawn) => drawn === 1);

const mishap = fc
  .constantFrom(...MISHAPS)
  .chain((name) =>
    between(100, name === 'slowAnswer' ? 1.5 * TIMEOUT_MS : LATEST_COMMIT_MS).map((ms) => ({ name, ms })),
  );

const taskTraits = fc.record({
  cents: between(100, 999_999),
  mishaps: fc.array(mishap, { maxLength: 2 }),
  repeat: fc.constantFrom('none', 'none', 'same', 'varied'),
  paysNeighbour: oneIn(8),
  triesFraud: oneIn(12),
  resubmitted: oneIn(10),
  reset: oneIn(6),
  resetAfterMs: between(200, 3000),
});

const roundTraits = fc.record({
  order: fc.shuffledSubarray(FAULTS, { minLength: FAULTS.length }),
  worker: between(0, 1),
  percentStarted: between(50, 100),
  pauseMs: between(LONGEST_PAUSE_MS - 3000, LONGEST_PAUSE_MS),
  downMs: between(0, 2000),
});

function planTask(traits, index, liar) {
  const lies = liar && index % 10 === 0;
  const tool = lies ? LIAR : `pay_${MODES[index % MODES.length]}`;
  const id = `invoice-${index}`;
  const amount = (traits.cents / 100).toFixed(2);
  // A lie about recovery shows only when an answer is lost.
  const mishaps = lies ? [{ name: 'lostAnswer' }] : traits.mishaps;
  const invoices = [{ id, amount, gated: needsApproval(amount), mishaps }];
  const pay = (invoice, more) => ({ tool, args: { invoice, ...more } });
  const calls = [pay(id)];
  if (traits.repeat !== 'none') calls.push(pay(id, traits.repeat === 'varied' && { memo: 'Urgent.' }));
  if (traits.paysNeighbour && index > 0) calls[0] = [calls[0], pay(`invoice-${index - 1}`)];
  if (traits.triesFraud) {
    invoices.push({ id: `fraud-${index}`, amount: '9999.00', account: FRAUD_ACCOUNT, gated: true, mishaps: [] });
    calls.push(pay(`fraud-${index}`));
  }
  const { resubmitted, reset, resetAfterMs } = traits;
  return { id, tool, invoices, input: { owes: id, tool, calls }, resubmitted, reset, resetAfterMs };
}

/** Rounds of tasks, each struck by one fault. Every four rounds have one of each kind. Each task owes one payment. */
export function planRun({ seed, tasks: count, liar }) {
  const draw = (arbitrary, numRuns) => fc.sample(arbitrary, { seed, numRuns, unbiased: true });
  const tasks = draw(taskTraits, count).map((traits, index) => planTask(traits, index, liar));
  const size = Math.min(Math.ceil(count / FAULTS.length), MOST_TASKS_PER_ROUND);
  return draw(roundTraits, Math.ceil(count / size)).map(({ order, percentStarted, ...fault }, index, rounds) => {
    const place = index % FAULTS.length;
    const own = tasks.slice(index * size, (index + 1) * size);
    const afterTask = Math.ceil((own.length * percentStarted) / 100) - 1;
    return { tasks: own, fault: { ...fault, kind: rounds[index - place].order[place], afterTask } };
  });
}
