import { setTimeout as sleep } from 'node:timers/promises';
import type { Arena } from '../arena.js';
import { AGENTS, type Contestant, enter, LABELS, type Name, shapeOfJob } from '../contestants/index.js';
import { type CpuMs, eachProcess, PROCESSES } from '../cpu.js';
import { type Burst, burst } from '../load.js';
import { figure, MB, median, type Report, table } from '../report.js';

const SLOW_MODEL_MS = 500;
/** Temporal goes on working for a moment after a task has ended. */
const REST_MS = 500;

interface Runner {
  who: Contestant;
  loaded: Burst[];
  alone: Burst[];
}

interface Speed {
  tasks: number;
  perSecond: number;
  perSecondByRound: number[];
  p50Ms: number;
  latencySamples: number;
  cpuMs: CpuMs;
  peakMb: number;
}

const concurrencyIn = (arena: Arena): number => arena.size(32, 2);

async function summarise({ who, loaded, alone }: Runner): Promise<Speed> {
  const latencies = alone.flatMap(({ latenciesMs }) => latenciesMs);
  const perSecondByRound = loaded.map(({ perSecond }) => perSecond);
  return {
    tasks: loaded.flatMap(({ latenciesMs }) => latenciesMs).length,
    perSecond: median(perSecondByRound),
    perSecondByRound,
    p50Ms: median(latencies),
    latencySamples: latencies.length,
    cpuMs: eachProcess((name) => median(loaded.map(({ cpuMs }) => cpuMs[name]))),
    peakMb: (await who.worker().call('usage')).peakRssBytes / MB,
  };
}

/** The contestants take turns, so that a slow minute on the machine falls on all of them. */
async function race(arena: Arena, contestants: Contestant[]): Promise<Record<Name, Speed>> {
  const runners = contestants.map((who): Runner => ({ who, loaded: [], alone: [] }));
  for (const { who } of runners) await burst(arena, who, concurrencyIn(arena), arena.size(15, 0));
  for (let round = 0; round < arena.size(3, 1); round++) {
    for (const { who, loaded, alone } of runners) {
      await sleep(REST_MS);
      alone.push(await burst(arena, who, 1, arena.size(2.5, 0)));
      loaded.push(await burst(arena, who, concurrencyIn(arena), arena.size(6, 0)));
    }
  }
  return Object.fromEntries(await Promise.all(runners.map(async (each) => [each.who.name, await summarise(each)])));
}

function rowOf(name: Name, speed: Speed): (string | number)[] {
  const range = [Math.min, Math.max].map((end) => figure(end(...speed.perSecondByRound))).join(' to ');
  const { perSecond, tasks, p50Ms, peakMb } = speed;
  return [LABELS[name], `${figure(perSecond)} (${range})`, tasks, p50Ms, peakMb];
}

export async function speed(arena: Arena): Promise<Report> {
  await arena.standIns.call('play', {});
  const shape = await shapeOfJob(arena);
  const names = Object.keys(LABELS) as Name[];
  await using held = new AsyncDisposableStack();
  const contestants: Contestant[] = [];
  for (const name of names) contestants.push(held.use(await enter(arena, name, { toolset: 'job', shape })));

  const results = await race(arena, contestants);
  const { countersign: ours, floor, temporalAi, langgraph, dbos } = results;
  const rate = `Tasks a second at ${concurrencyIn(arena)} (range)`;
  const head = ['', rate, 'Tasks', 'p50 alone, ms', 'Peak worker MB'];
  const rows = names.map((name) => rowOf(name, results[name]));
  const cpuHead = ['', ...Object.values(PROCESSES)];
  const cpuRows = names.map((name) => [LABELS[name], ...Object.values(results[name].cpuMs)]);
  const note = `The floor: ${shape.local} local no-op activity, then regular ones in groups of ${shape.stages.join(', ')}.`;
  return {
    figures: { ...results, floorShape: shape },
    ratios: {
      throughputVsTemporalAi: ours.perSecond / temporalAi.perSecond,
      throughputVsFloor: ours.perSecond / floor.perSecond,
      memoryVsSmallestPeer: ours.peakMb / Math.min(temporalAi.peakMb, langgraph.peakMb, dbos.peakMb),
    },
    markdown: [
      table('The job, with an instant model', head, rows),
      note,
      table('CPU a task, in ms', cpuHead, cpuRows),
    ].join('\n\n'),
  };
}

export async function slow(arena: Arena): Promise<Report> {
  const concurrency = concurrencyIn(arena);
  const figures: Partial<Record<Name, { perSecond: number; p50Ms: number }>> = {};
  const rows: (string | number)[][] = [];
  for (const name of AGENTS) {
    await using who = await enter(arena, name, { toolset: 'job' });
    await arena.standIns.call('play', {});
    await burst(arena, who, concurrency, arena.size(3, 0));
    await arena.standIns.call('play', { modelMs: SLOW_MODEL_MS });
    const { perSecond, latenciesMs } = await burst(arena, who, concurrency, arena.size(9, 0));
    figures[name] = { perSecond, p50Ms: median(latenciesMs) };
    rows.push([LABELS[name], perSecond, latenciesMs.length, median(latenciesMs)]);
  }
  const head = ['', `Tasks a second at ${concurrency}`, 'Tasks', `p50 at ${concurrency}, ms`];
  return { figures, markdown: table(`The job, with a ${SLOW_MODEL_MS} ms model`, head, rows) };
}
