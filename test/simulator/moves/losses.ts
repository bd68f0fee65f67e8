// The database goes back in time, and is recovered.

import { recover } from '../../../service/maintenance/recover.js';
import { checkRecovered } from '../checker/rows.js';
import { clock } from '../clock.js';
import { doubtsOf } from './targets.js';
import { WORKERS, wayOf } from './workers.js';

const WITNESS = 'witness:simulator';

function drawLoss(world, random) {
  const { backedUpAt, counts, provider, committedStops } = world;
  const losesSend = provider.sends.some(({ committedAt }) => committedAt > backedUpAt);
  const losesStop = committedStops.some(([{ lostAt }, at]) => at > backedUpAt && !lostAt);
  return backedUpAt && (counts.loss ?? 0) < 3 && (losesSend || losesStop || random.chance(0.1)) && {};
}

function goBack(world) {
  world.count('loss');
  world.lostOn = clock.now;
  return world.goBack();
}

async function runRecover(world, restored) {
  const recovery = await world.command((link) => recover(link, link.database, { restored }));
  world.behind = false;
  world.restoredAt = ++world.tick;
  await world.look();
  checkRecovered(world, recovery);
}

export const LOSSES = {
  'back up': {
    weight: 3,
    draw: (world, random) =>
      world.features.restores &&
      !world.behind &&
      random.chance((doubtsOf(world).length > 0 ? 1 : 0.5) * (world.backedUpAt ? 0.07 : 1)) &&
      {},
    make(world) {
      if (world.behind) return false;
      world.backedUpAt = ++world.tick;
      return world.ledger.backUp();
    },
  },
  /** Workers empty the outbox far more often than they do any other chore. */
  'witness the stops': {
    weight: 15,
    draw: (world, random) =>
      world.features.restores &&
      world.committedStops.some(([{ witnessedAt, lostAt }]) => !witnessedAt && !lostAt) &&
      wayOf(world, random),
    make: (world, { steps }) => WORKERS.chore.make(world, { chore: 'outbox', steps }),
  },
  /** As the runbook has it: the workers stop, and `recover` runs before they start again. */
  restore: {
    weight: 0.5,
    draw: drawLoss,
    async make(world) {
      if (!world.backedUpAt) return false;
      for (const process of world.processes) world.kill(process);
      await goBack(world);
      await runRecover(world, true);
      await world.deploy(world.terms);
    },
  },
  /**
   * To a replica that lagged. Nobody is told, and every process goes on from where it is. With `backlog`, a slow
   * worker's signals for claims that the replica has are the last to reach the witness.
   */
  'fail over': {
    weight: 0.7,
    draw: (world, random) => drawLoss(world, random) && { ...(random.chance(0.5) && { backlog: 20 }) },
    make(world, { backlog = 0 }) {
      if (!world.backedUpAt) return false;
      for (let sent = 0; sent < backlog && world.temporal.witnessRun(WITNESS)?.status.name === 'RUNNING'; sent++)
        world.temporal.witness(WITNESS);
      return goBack(world);
    },
  },
  /** While the workers run. If they have not frozen, the operator has heard of the failover in some other way. */
  recover: {
    weight: 1,
    draw: ({ behind, rows }) => (behind || rows.freezes.some(({ unrecovered }) => unrecovered)) && {},
    make(world) {
      const noticed = world.rows.freezes.some(({ unrecovered }) => unrecovered);
      return world.behind || noticed ? runRecover(world, !noticed) : false;
    },
  },
  /** The witness's run is full, so the next signal begins another. */
  'fill the witness': {
    weight: 0.7,
    draw: ({ features }) => features.restores && {},
    make({ temporal }) {
      const run = temporal.witnessRun(WITNESS);
      if (!run) return false;
      run.historyLength += 2000;
    },
  },
};
