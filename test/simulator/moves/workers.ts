// Workers work, crash and are deployed, and time passes.

import { reviewHeldCalls } from '../../../engine/gate/review.js';
import { reviewMandates } from '../../../engine/mandates/force.js';
import { reviewRequests } from '../../../engine/requests/review.js';
import { isBehindWitness, witnessStops } from '../../../engine/witness.js';
import { afterTheSend, noticeStalls, noticingTerminations, sweep } from '../../../workers/sweeper.js';
import { WAKERS } from '../../../workers/wakers.js';
import { clock, HOUR, MINUTE } from '../clock.js';
import { DEPLOYS } from '../config.js';
import { ANSWERS } from '../provider.js';
import { momentOf, named, oneOf, pausedProcesses, waitingActivities } from './targets.js';

const CHORES = {
  async wake(services, temporal) {
    for (const waker of WAKERS) await waker(services, temporal);
  },
  async sweep(services, temporal) {
    await noticingTerminations()(services, temporal);
    await sweep(services, temporal);
    await noticeStalls(services);
  },
  afterTheSend,
  async review(services) {
    await reviewMandates(services.database, services);
    await reviewRequests(services);
    await reviewHeldCalls(services, true);
  },
  witness: async ({ database, host }) => isBehindWitness(database, host),
  async outbox({ database, host }, _, world) {
    const beganAt = ++world.tick;
    await witnessStops(database, host);
    world.noteWitnessed(beganAt);
  },
};

const STALLS = { 'the latest marks': 4, 'the far marks': 1, 'its claim': 4, 'the witness': 1 };

/** How far a process gets in one move, and what it meets on the way. */
export function wayOf({ features, log, rows, processes }, random) {
  const { outages, storms, throttles, crashes } = features;
  // The first send must be given up, and a second must land, for the two to meet on one key.
  if (features.theme === 'lost doubts' && random.chance(0.8))
    return rows.effects.some(({ state }) => state === 'not_applied') ? {} : { bank: 'dropped' };
  // A worker must stand still somewhere about its claim, while another goes all the way.
  if (features.theme === 'failovers' && random.chance(0.85))
    return pausedProcesses({ processes }).length > 0 ? {} : { stallsAfter: random.weighted(STALLS) };
  // A send that is turned away leaves its signatures unused, so whatever voids them has a second chance.
  if (throttles && random.chance(0.5)) return { bank: random.pick(['rate limited', 'rate limited', 'unauthorised']) };
  // Outages come in spells too, so that doubts last long enough for other moves to meet them.
  if (outages && (storms || log.length % 100 < 45) && random.chance(0.8))
    return { bank: random.pick(['dropped', 'dropped', 'answer lost', 'delayed']), lookups: 'down' };
  return {
    ...(random.chance(crashes ? 0.3 : 0.08) && { steps: random.pick([1, 2, 3, 4, 5, 6, 7, 8]) }),
    ...(outages && random.chance(0.5) && { bank: random.pick(Object.keys(ANSWERS)) }),
    ...(features.runs && random.chance(0.3) && { butFor: random.pick([0, 1]) }),
    ...(outages && random.chance(0.2) && { trouble: random.pick(['down', 'down', 'locked out', 'no witness']) }),
  };
}

export const WORKERS = {
  work: {
    weight: 30,
    draw: (world, random) =>
      oneOf(random, waitingActivities(world), ({ label }) => ({ activity: label, ...wayOf(world, random) })),
    make(world, { activity, steps }) {
      const found = named(waitingActivities(world), 'label', activity);
      return found ? world.advance(world.attempt(found), steps) : false;
    },
  },
  chore: {
    weight: 7,
    draw: (world, random) => ({
      chore: random.weighted({
        wake: 4,
        sweep: 2,
        afterTheSend: 2,
        review: 0.5,
        witness: 0.3,
        outbox: 0.5,
      }),
      ...wayOf(world, random),
    }),
    make: (world, { chore, steps }) =>
      world.advance(
        world.spawn(`${chore} #${world.count(chore)}`, (...given) => CHORES[chore](...given, world)),
        steps,
      ),
  },
  resume: {
    weight: 6,
    draw: (world, random) =>
      oneOf(random, pausedProcesses(world), ({ label }) => ({ process: label, ...wayOf(world, random) })),
    make(world, { process, steps }) {
      const found = named(pausedProcesses(world), 'label', process);
      return found ? world.advance(found, steps) : false;
    },
  },
  /** With `slow`, Temporal only takes it for dead. */
  crash: {
    weight: 3,
    draw: ({ features, processes }, random) =>
      features.crashes && oneOf(random, [...processes], ({ label }) => ({ process: label, slow: random.chance(0.5) })),
    make(world, { process, slow }) {
      const found = named(world.processes, 'label', process);
      if (!found) return false;
      return slow ? world.abandon(found) : world.kill(found);
    },
  },
  deploy: {
    weight: 0.8,
    draw(world, random) {
      // A signer's leaving matters most under a doubt, and a stricter policy under a signature that is not used yet.
      const { doubt, unused } = momentOf(world);
      const aimed = [doubt && 'first leaves', unused && 'stricter'].filter(Boolean);
      const isAimed = world.features.theme !== 'none' && random.chance(0.8);
      const changes = isAimed ? (aimed.length > 0 ? aimed : ['back']) : Object.keys(DEPLOYS);
      return world.features.deploys && { change: random.pick(changes) };
    },
    make(world, { change }) {
      // The checker must know until when a signer was gone.
      if (world.terms.without) world.absence = { of: world.terms.without, until: ++world.tick };
      return world.deploy(DEPLOYS[change](world.features));
    },
  },
  wait: {
    weight: 4,
    draw: (_, random) => ({ minutes: Number(random.weighted({ 1: 4, 6: 3, 20: 4, 90: 2, 780: 0.7, 5000: 0.2 })) }),
    make: (world, { minutes }) => world.pass(minutes * MINUTE),
  },
  /** Just long enough for a call's next attempt, where any other wait would often outlast its provider's key. */
  'wait for a timer': {
    weight: 2,
    draw: ({ temporal }) => temporal.nextTimer < clock.now + HOUR && {},
    make: (world) =>
      world.temporal.nextTimer < Infinity && world.pass(Math.max(world.temporal.nextTimer - clock.now, 0)),
  },
};
