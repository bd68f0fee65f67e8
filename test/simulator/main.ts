// npm run simulate -- --seed N --seconds S
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { z } from 'zod';
import { startServices } from '../../local/services.js';
import { takeOverChance, takeOverTime } from './clock.js';
import { featuresOf, THEMES } from './config.js';
import { openLedger } from './ledger.js';
import { randomOf } from './random.js';
import { shrink, simulate } from './run.js';

const whole = z.coerce.number().int().positive();
const shape = z.object({
  /** The seed of the first run. Each further run has the next. */
  seed: whole.default(() => Math.ceil(Math.random() * 1e9)),
  seconds: whole.optional(),
  runs: whole.optional(),
  /** Passes over the seeds that have another. */
  theme: z.enum(Object.keys(THEMES)).optional(),
  /** A PostgreSQL server in which to make a database. By default the simulator starts one. */
  database: z.string().optional(),
  /** Goes on after a finding, and shrinks nothing. */
  survey: z.boolean().optional(),
});
const options = Object.fromEntries(
  Object.keys(shape.shape).map((name) => [name, { type: name === 'survey' ? 'boolean' : 'string' }]),
);

function readOptions() {
  try {
    return shape.parse(parseArgs({ options }).values);
  } catch (error) {
    console.error(error instanceof z.ZodError ? z.prettifyError(error) : error.message);
    console.error(`The options are --${Object.keys(options).join(', --')}.`);
    process.exit(2);
  }
}
const { seed, runs = Infinity, seconds = runs < Infinity ? Infinity : 60, database, survey, theme } = readOptions();

function report({ seed, world, finding, moves }) {
  const features = Object.entries(world.features).filter(([, value]) => value && value !== 'none');
  console.log(`Features: ${features.map(([name, value]) => (value === true ? name : `${name} ${value}`)).join(', ')}`);
  for (const { move, ...details } of moves) console.log(`  ${move} ${JSON.stringify(details)}`);
  if (world.log.length > moves.length) console.log('  All faults stop, and people answer everything.');
  console.log(finding.kind.startsWith('it threw') ? finding.stack : finding.message);
  console.log(`Again: npm run simulate -- --seed ${seed} --runs 1`);
}

const dataDir = await mkdtemp(join(tmpdir(), 'countersign-simulator-'));
const services = await startServices({ dataDir, temporalAddress: 'none', databaseUrl: database });
const ledger = await openLedger(services.databaseUrl);
takeOverTime();
takeOverChance();
const began = performance.now();
const elapsed = () => (performance.now() - began) / 1000;
const total = { runs: 0, moves: 0, sends: 0, mandated: 0, grouped: 0, ofChildren: 0 };
let findings = 0;
try {
  for (let next = seed; total.runs < runs && elapsed() < seconds && (survey || findings === 0); next++) {
    if (theme && featuresOf(randomOf(next)).theme !== theme) continue;
    const result = await simulate(ledger, next);
    total.runs++;
    total.ofChildren += result.world.provider.sends.filter(({ taskId }) => taskId.includes('/child:')).length;
    total.moves += result.world.log.length;
    total.sends += result.world.provider.sends.length;
    total.mandated += result.world.provider.sends.filter(({ mandateId }) => mandateId).length;
    total.grouped += result.world.provider.sends.filter(({ grouped }) => grouped).length;
    if (!result.finding) continue;
    findings++;
    console.log(`After ${Math.round(elapsed())} s, seed ${result.seed}: ${result.finding.message}`);
    if (!survey) report(await shrink(ledger, result));
  }
  const found = findings === 0 ? 'no finding' : `${findings} finding${findings > 1 ? 's' : ''}`;
  console.log(
    `From seed ${seed}: ${total.runs} runs, ${total.moves} moves and ${total.sends} sends (${total.mandated} under mandates, ${total.grouped} in groups, ${total.ofChildren} by children) in ${Math.round(elapsed())} s, with ${found}.`,
  );
} finally {
  await ledger.close();
  await services.stop();
  await rm(dataDir, { recursive: true, force: true });
}
process.exit(findings > 0 ? 1 : 0);
