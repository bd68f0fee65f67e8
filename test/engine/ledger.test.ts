import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planRecovery } from '../../engine/calls/recovery.js';
import { MODES } from '../support/bank-tools.mjs';
import { openWorkbench } from './workbench.js';
import { closeWorld, deployBoth, expectSound, MOVES, openWorld } from './world.js';

const workbench = await openWorkbench();
const seed = Number(process.env.LEDGER_SEED ?? 1);
const numRuns = Number(process.env.LEDGER_RUNS ?? 8);
const seen = new Set();

// A move is drawn from those that can be made, so that no draw is wasted.
const draws = fc.array(fc.tuple(fc.nat(9999), fc.nat(11), fc.nat(419)), { maxLength: 90, size: 'max' });

test.each(MODES)(
  'with recovery by %s, no interleaving pays twice, other than signed, or silently not',
  async (mode) => {
    const workers = await deployBoth(workbench, mode);
    const property = fc.asyncProperty(draws, async (drawn) => {
      const world = await openWorld(workbench, workers, seen);
      try {
        for (const [which, target, way] of drawn) {
          const possible = Object.values(MOVES).flatMap((move) =>
            move.on(world).length > 0 ? Array(move.weight ?? 1).fill(move) : [],
          );
          if (possible.length === 0) return;
          const { on, make, ways = [] } = possible[which % possible.length];
          await make(world, on(world)[target % on(world).length], ways[way % ways.length]);
          await expectSound(world);
        }
      } finally {
        await closeWorld(world);
      }
    });
    await fc.assert(property, { seed: seed + MODES.indexOf(mode), numRuns, unbiased: true, endOnFailure: true });
  },
  numRuns * 10_000,
);

test('those interleavings reached the cases that they are for', () => {
  expect([...seen].sort()).toEqual([
    'a deploy during a doubt',
    'a late rejection',
    'a payment after a release',
    'a second send',
  ]);
});

test("a resend lands inside the provider's key window, whatever the tool's timeout and settle", () => {
  const seconds = fc.integer({ min: 1, max: 600 }).map((count) => count * 1000);
  const tools = fc.record({ timeoutMs: seconds, settleMs: seconds, resendWithinMs: seconds, pollForMs: seconds });
  const effect = { firstSentAt: new Date(0), quietAt: new Date(0), resendRefused: false };
  const property = fc.property(tools, (tool) => {
    const terms = { resendWithinMs: tool.resendWithinMs, lookup: false };
    const { resend } = planRecovery({ effect, tool, terms, finding: undefined, now: new Date(0), stopped: false });
    fc.pre(resend !== undefined);
    expect(resend.until.getTime() + resend.quietInMs).toBeLessThan(tool.resendWithinMs);
  });
  fc.assert(property, { seed });
});
