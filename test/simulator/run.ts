// One run: random moves, then an end to all faults, and then people answer everything.
import { checkMove } from './checker/each-move.js';
import { checkEnd, checkLookups, waitsOf } from './checker/end.js';
import { clock, DAY, MINUTE } from './clock.js';
import { featuresOf, THEMES } from './config.js';
import { Finding, must } from './finding.js';
import { MOVES } from './moves/all.js';
import { truthAbout } from './moves/signers.js';
import { hangingSends, momentOf, pausedProcesses, waitingActivities } from './moves/targets.js';
import { randomOf } from './random.js';
import { World } from './world.js';

const MOVES_PER_RUN = 200;
const MOST_ROUNDS = 30;
/** So many moves, with no person and no wait, are a loop. */
const MOST_MOVES_TO_REST = 300;

/** Each run makes some moves far more often than others, since an even mix seldom goes deep in any direction. */
function weightsOf(random) {
  const skewed = ([name, { weight }]) => [name, name === 'work' ? weight : weight * random.pick([0.3, 1, 1, 3])];
  return Object.fromEntries(Object.entries(MOVES).map(skewed));
}

async function make(world, move) {
  world.way = move;
  // The move is logged first, since it may itself have a finding.
  world.log.push(move);
  const made = await MOVES[move.move].make(world, move);
  world.way = {};
  if (made === false) return void world.log.pop();
  await world.look();
  checkMove(world);
}

function draw(world, random, ofRun) {
  const factors = Object.entries(THEMES[world.features.theme]?.weights(momentOf(world)) ?? {});
  const weights = {
    ...ofRun,
    ...Object.fromEntries(factors.map(([name, factor]) => [name, MOVES[name].weight * factor])),
  };
  for (;;) {
    const move = random.weighted(weights);
    const drawn = MOVES[move].draw(world, random);
    if (drawn) return { move, ...drawn };
  }
}

/** Lets the workers do all that they can without a timer. */
async function rest(world, chores = []) {
  const began = world.log.length;
  for (const chore of chores) await make(world, { move: 'chore', chore });
  for (let woken = false; ; ) {
    const [activity] = waitingActivities(world);
    if (!activity && woken) return;
    woken = !activity;
    await make(world, activity ? { move: 'work', activity: activity.label } : { move: 'chore', chore: 'wake' });
    must(world.log.length - began < MOST_MOVES_TO_REST, 'a call is woken for ever', activity?.label);
  }
}

async function answerAll(world) {
  const { rows, provider } = world;
  for (const { reason } of rows.freezes) await make(world, { move: 'unfreeze', reason });
  for (const { key, state, settlement } of rows.effects) {
    if (state === 'applied' && provider.paymentOf(key)?.returned)
      await make(world, { move: settlement ? 'check' : 'release', effect: key.slice(0, 6) });
  }
  for (const request of rows.requests.filter(({ outcome }) => !outcome)) {
    const { policy } = request.body;
    const verdict = policy.approve ? 'approve' : policy.applied ? truthAbout(world, request) : 'retry';
    const isUnfounded = request.kind === 'release' && !provider.paymentOf(request.topic)?.returned;
    const signers = ['first', 'second', 'third', 'cfo'].filter(
      (by) => by !== 'cfo' || policy[verdict].some(({ role }) => role === by),
    );
    for (const by of signers) {
      if (world.rows.requests.find(({ id }) => id === request.id).outcome) break;
      await make(world, { move: 'decide', request: request.id, verdict: isUnfounded ? 'reject' : verdict, by });
      const judge = waitingActivities(world).find(({ name }) => name === 'judgeDecisions');
      if (judge) await make(world, { move: 'work', activity: judge.label });
    }
  }
}

async function heal(world) {
  if (world.features.deploys) await make(world, { move: 'deploy', change: 'back' });
  for (const { label } of hangingSends(world)) await make(world, { move: 'answer', send: label });
  for (const { label } of pausedProcesses(world)) await make(world, { move: 'resume', process: label });
  await make(world, { move: 'chore', chore: 'witness' });
  await make(world, { move: 'recover' });
  const chores = ['outbox', 'sweep', 'afterTheSend', 'review'];
  await rest(world, chores);
  if (world.rows.effects.some(({ state }) => state === 'unknown')) {
    for (const minutes of [20, 20]) {
      await make(world, { move: 'wait', minutes });
      await rest(world, ['sweep']);
    }
    checkLookups(world);
  }
  for (let round = 0; round < MOST_ROUNDS && waitsOf(world).length > 0; round++) {
    await answerAll(world);
    await rest(world);
    if (waitsOf(world).length === 0) break;
    // Up to half a day at a time, since a limit has room again without any timer.
    // A request that is reported as unanswerable ends by its deadline.
    const hopeless = world.events.flatMap(({ type, request }) => (type === 'request.unanswerable' ? request.id : []));
    // One that has expired closes at its timer, which is late by as long as the worker that set it stood still.
    const asked = world.rows.requests.some(
      ({ id, outcome, body }) => !outcome && !hopeless.includes(id) && !(Date.parse(body.deadline) < clock.now),
    );
    const idleMs = Math.min(asked ? 0 : Math.max(world.temporal.nextTimer - clock.now, round ** 2 * 10 * MINUTE), DAY);
    await make(world, { move: 'wait', minutes: Math.ceil(Math.max(idleMs / MINUTE, 20)) });
    await rest(world, chores);
  }
  checkEnd(world);
}

/** Draws its moves from the seed, or else makes those of `script` that are possible. */
export async function simulate(ledger, seed, { script, heals = true } = {}) {
  const random = randomOf(seed);
  const world = Object.assign(new World(ledger, featuresOf(random)), { log: [] });
  const weights = weightsOf(random);
  let [moves, finding] = [];
  try {
    await world.open();
    if (script) for (const move of script) await make(world, move);
    else while (world.log.length < MOVES_PER_RUN) await make(world, draw(world, random, weights));
    moves = [...world.log];
    if (heals) await heal(world);
  } catch (error) {
    finding =
      error instanceof Finding ? error : Object.assign(error, { kind: `it threw ${error.message.slice(0, 30)}` });
  }
  return { seed, world, finding, moves: moves ?? world.log };
}

/** Drops stretches of moves, and then what each move asks for, for as long as a finding of the same kind remains. */
export async function shrink(ledger, failed) {
  let best = failed;
  const heals = failed.world.log.length > failed.moves.length;
  async function improves(script) {
    const result = await simulate(ledger, failed.seed, { script, heals });
    const same = result.finding?.kind === failed.finding.kind;
    if (same) best = result;
    return same;
  }
  for (let size = Math.ceil(best.moves.length / 4); size >= 1; size = size === 1 ? 0 : Math.ceil(size / 3)) {
    for (let end = best.moves.length; end > 0; end = Math.min(end - size, best.moves.length))
      await improves(best.moves.toSpliced(Math.max(end - size, 0), Math.min(size, end)));
  }
  for (const field of ['steps', 'stallsAfter', 'trouble', 'lookups', 'bank']) {
    for (let index = 0; index < best.moves.length; index++) {
      const { [field]: dropped, ...plain } = best.moves[index];
      if (dropped && plain.move !== 'start') await improves(best.moves.with(index, plain));
    }
  }
  return best;
}
