import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { afterAll, expect, inject, test } from 'vitest';
import { planRecovery } from '../../engine/calls/recovery-plan.js';
import { openDatabase } from '../../store/database.js';
import { createDatabase, migrate } from '../../store/schema.js';
import { MODES } from '../support/bank-tools.mjs';
import { expectSound, MOVES, openWorld } from './ledger-model.js';

const url = await createDatabase(inject('servers').databaseUrl, `ledger_${Date.now()}`);
await migrate(url);
// Nothing here outlives the server, so no commit has to wait for the disk.
const database = openDatabase(`${url}?options=-c synchronous_commit=off`);
afterAll(database.close);

const seed = Number(process.env.LEDGER_SEED ?? 1);
const numRuns = Number(process.env.LEDGER_RUNS ?? 25);

const move = fc.oneof(
  ...Object.entries(MOVES).map(([name, { ways = [null] }]) =>
    fc.tuple(fc.constant(name), fc.nat(11), fc.constantFrom(...ways)),
  ),
);

test.each(MODES)('with recovery by %s, no interleaving pays twice or leaves the ledger wrong', async (mode) => {
  const property = fc.asyncProperty(fc.array(move, { maxLength: 120, size: 'max' }), async (moves) => {
    const world = await openWorld(database, randomUUID(), mode);
    for (const [name, choice, way] of moves) {
      const targets = MOVES[name].on(world);
      if (targets.length === 0) continue;
      await MOVES[name].make(world, targets[choice % targets.length], way);
      await expectSound(world);
    }
  });
  await fc.assert(property, { seed: seed + MODES.indexOf(mode), numRuns, unbiased: true });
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
