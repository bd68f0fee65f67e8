// All that the seed decides. When each thing happens is up to the machine.
import fc from 'fast-check';
import {
  FRAUD_ACCOUNT,
  LATEST_COMMIT_MS,
  LATEST_RETURN_MS,
  LIAR,
  LONGEST_PAUSE_MS,
  TIMEOUT_MS,
  WIRES,
} from './terms.mjs';

export const FAULTS = [
  'kill',
  'pause',
  'postgres',
  'pooler',
  'temporal',
  'deploy',
  'freeze',
  'outage',
  'restore',
  'wipe',
];
const MISHAPS = ['lostRequest', 'lostAnswer', 'lateCommit', 'slowCommit', 'slowAnswer', 'rateLimit'];
const TOOLS = ['pay_none', 'pay_resend', 'pay_lookup', 'pay_both', ...WIRES];
const DIRECT_TOOLS = ['pay_both', 'sepa'];
const MOST_TASKS_PER_ROUND = 34;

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
  recallMishaps: fc.array(mishap, { maxLength: 1 }),
  repeat: fc.constantFrom('none', 'none', 'same', 'varied'),
  paysNeighbour: oneIn(8),
  triesFraud: oneIn(12),
  direct: oneIn(2),
  filed: oneIn(3),
  resubmitted: oneIn(10),
  reset: oneIn(6),
  resetAfterMs: between(200, 3000),
  settleAfterMs: between(0, 4000),
  returnAfterMs: between(500, LATEST_RETURN_MS),
  wireFate: fc.constantFrom(...Array(9).fill(''), 'return', 'undo', 'undo return'),
  failsItself: oneIn(2),
  careless: oneIn(2),
  refunded: oneIn(25),
  rejectedLate: oneIn(4),
  rejectAfterMs: fc.constantFrom(0, 0, 30, 300),
  dropped: oneIn(3),
});

const roundTraits = (faults) =>
  fc.record({
    order: fc.shuffledSubarray(faults, { minLength: faults.length }),
    worker: between(0, 1),
    percentStarted: between(50, 100),
    pauseMs: between(LONGEST_PAUSE_MS - 3000, LONGEST_PAUSE_MS),
    downMs: between(0, 2000),
    onlyWires: oneIn(3),
  });

function planTask(traits, index, liar) {
  const lies = liar && index % 10 === 0;
  // A line of its round's run.
  const filed = traits.filed && !lies;
  const tools = filed ? DIRECT_TOOLS : TOOLS;
  const tool = lies ? LIAR : tools[index % tools.length];
  const id = `invoice-${index}`;
  const { cents, recallMishaps, settleAfterMs, careless, resubmitted, reset, resetAfterMs } = traits;
  const direct = (filed || traits.direct) && DIRECT_TOOLS.includes(tool);
  const fate = WIRES.includes(tool) ? traits.wireFate : '';
  const fails = fate.includes('undo') && traits.failsItself && !direct;
  const rejectAfterMs = traits.rejectedLate ? traits.rejectAfterMs : undefined;
  const invoice = {
    id,
    cents,
    account: 'DE01',
    recallMishaps,
    settleAfterMs,
    careless,
    rejectAfterMs,
    // A lie about recovery shows only when an answer is lost.
    mishaps: lies ? [{ name: 'lostAnswer' }] : traits.mishaps,
    returnAfterMs: fate.includes('return') ? traits.returnAfterMs : undefined,
  };
  return {
    id,
    tool,
    direct,
    filed,
    fails,
    resubmitted,
    reset,
    resetAfterMs,
    invoices: [invoice],
    undone: fate.includes('undo') && !fails,
    refunded: traits.refunded && !lies,
    // Nobody pays it again, so the checker must find that somebody was told.
    dropped: traits.dropped && (fate !== '' || traits.rejectedLate),
  };
}

const owedBy = ({ invoices: [{ id, cents }] }) => ({ invoice: id, cents });

/** What its model asks for, turn by turn. */
function withCalls(task, traits, neighbour) {
  const owes = owedBy(task);
  if (task.direct) return { ...task, owes };
  const calls = [[owes]];
  const invoices = [...task.invoices];
  if (traits.repeat !== 'none') calls.push([{ ...owes, ...(traits.repeat === 'varied' && { memo: 'Urgent.' }) }]);
  if (traits.paysNeighbour && neighbour) calls[0].push(owedBy(neighbour));
  if (traits.triesFraud) {
    const fraud = { id: `fraud-${task.id}`, cents: 999_900, account: FRAUD_ACCOUNT, mishaps: [] };
    invoices.push(fraud);
    calls.push([owedBy({ invoices: [fraud] })]);
  }
  return { ...task, owes, calls, invoices };
}

/** Rounds of tasks, each struck by one fault. Every kind strikes before any strikes again. Each task owes one payment. */
export function planRun({ seed, tasks: count, liar, faults = FAULTS }) {
  const draw = (arbitrary, numRuns) => fc.sample(arbitrary, { seed, numRuns, unbiased: true });
  const traits = draw(taskTraits, count);
  const tasks = traits
    .map((own, index) => planTask(own, index, liar))
    .map((task, index, all) => withCalls(task, traits[index], all[index - 1]));
  const roundCount = Math.min(Math.max(faults.length, Math.ceil(count / MOST_TASKS_PER_ROUND)), count);
  const firstOf = (round) => Math.floor((round * count) / roundCount);
  return draw(roundTraits(faults), roundCount).map(({ order, percentStarted, ...fault }, index, rounds) => {
    const place = index % faults.length;
    const own = tasks.slice(firstOf(index), firstOf(index + 1)).map((task) => ({ ...task, batch: `round-${index}` }));
    const afterTask = Math.ceil((own.length * percentStarted) / 100) - 1;
    return { tasks: own, fault: { ...fault, kind: rounds[index - place].order[place], afterTask } };
  });
}
