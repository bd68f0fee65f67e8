// The real engine, between a stand-in for Temporal and a bank. It keeps what people did and were told, for the checker.

import { loopSteps, toolSteps } from '../../activities/engine.js';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { setUp } from '../../config/setup.js';
import { publishSetup, rememberDefinitions } from '../../engine/deployment.js';
import { CountersignError } from '../../protocol/errors.js';
import { contextOf } from '../../service/operation.js';
import { perform } from '../../service/table.js';
import { describe, newsIn } from '../../temporal/inspect.js';
import { openWitness } from '../../temporal/witness.js';
import { createRetriever } from '../../tool-registry/retrieval/retriever.js';
import { clock, START } from './clock.js';
import { configOf } from './config.js';
import { Finding } from './finding.js';
import { look } from './ledger.js';
import { Process } from './process.js';
import { providerOf } from './provider.js';
import { Temporal } from './temporal.js';

const SECRET = newDeploymentSecret();
const deploymentKeys = parseDeploymentKeys(SECRET);
const SETTINGS = { env: {}, taskQueue: 'simulator', deploymentKeys: SECRET, publicKey: deploymentKeys[0].publicKey };
const quiet = { debug() {}, info() {}, warn() {}, error() {} };
const bodies = new Map();

export class World {
  /** Orders all that happens, more finely than the clock. */
  tick = 0;
  temporal = new Temporal();
  /** Those that have begun and not ended. */
  processes = new Set();
  /** How the provider behaves during this move. */
  way = {};
  events = [];
  /** The direct calls that callers have made. */
  asked = [];
  decisions = [];
  /** The lists that can be sent again, and the entries of lists that must not count. */
  lists = [];
  dropouts = [];
  freezes = [];
  stops = [];
  /** What each task was started with. */
  files = new Map();
  /** The mandates that people have ended, and what `exposure` has said. */
  endings = [];
  exposures = [];
  /** Each time that the schedule may have been set going, each time that it was halted, and each firing. */
  schedule = { starts: [], halts: [], firings: [] };
  /** The calls about which a tool or a person has said something false. */
  lies = new Set();
  counts = {};
  /** By task, the call of each line that has been in a file. */
  lines = new Map();
  /** The database has gone back in time, and `recover` has yet to run. */
  behind = false;

  constructor(ledger, features) {
    Object.assign(this, { ledger, features, sql: ledger.database.sql });
    this.provider = providerOf(this);
  }

  async open() {
    bodies.clear();
    Object.assign(clock, { now: START, timers: new Set() });
    await this.ledger.empty();
    await this.sql`select setval('simulator.ms', ${START})`;
    await this.deploy({});
    await this.look();
  }

  /** A number for the next of a kind, which makes a name that survives shrinking. */
  count(kind) {
    this.counts[kind] = (this.counts[kind] ?? 0) + 1;
    return this.counts[kind];
  }

  /** Processes that have begun stay with the config that they began on. */
  async deploy(changes) {
    this.terms = { ...this.features, ...changes };
    const setup = await setUp(configOf(this.terms, this.provider), quiet);
    this.setup = {
      ...setup,
      log: quiet,
      taskQueue: 'simulator',
      deploymentKeys,
      retriever: await createRetriever([...setup.catalog.values()], {}),
      verifyToken: async (token) => ({ ...JSON.parse(token), grantedAt: new Date(JSON.parse(token).grantedAt) }),
    };
    const services = { ...this.setup, database: this.ledger.database };
    await rememberDefinitions(services);
    await publishSetup(services);
  }

  hostOf(process, temporal) {
    const witness = openWitness(temporal, 'simulator', async () => deploymentKeys[0].publicKey);
    const passed = (point) => this.way.stallsAfter === point && process.stall();
    return {
      signal: () => process.controller.signal,
      queue: () => 'simulator',
      isServed: async () => true,
      witnessed: (reach) => witness.marks(reach).finally(() => passed(`the ${reach} marks`)),
      witness: async (record) => {
        if (record.isStop) return witness.record(record);
        if (this.way.trouble === 'no witness') throw new Error('Unavailable.');
        passed('its claim');
        await witness.record(record);
        passed('the witness');
        const { fence, undoes, mandateId, sentAt } = record;
        process.claims[record.key] = {
          committedAt: process.committedAt,
          fence,
          undoes,
          mandateId,
          claimedAt: Date.parse(sentAt),
          witnessedAt: ++this.tick,
        };
      },
      newsOf: async (taskId) => {
        const workflow = await describe(temporal, taskId);
        process.askedAt = ++this.tick;
        process.askedAbout[taskId] = process.askedAt;
        return newsIn(workflow);
      },
      observeModel: (_task, _agent, ask) => ask(),
      countCall() {},
    };
  }

  /** `work` gets what a worker has, and a client of Temporal. */
  spawn(label, work) {
    const { setup } = this;
    const process = new Process(this, label, async (self) => {
      const temporal = this.temporal.client(self.step);
      const services = { ...setup, database: self.database, host: this.hostOf(self, temporal) };
      // The one workflow that a command waits for is a single activity, which the command's process takes on.
      temporal.workflow.execute = (_, { workflowId: taskId, args: [envelope] }) =>
        loopSteps(services).grantSchedule({ taskId, envelope });
      return work(services, temporal);
    });
    process.beganAt = ++this.tick;
    this.processes.add(process);
    return process;
  }

  /** A new attempt at an activity. */
  attempt(activity) {
    const { name, input, label } = activity;
    const process = this.spawn(`${label} #${this.count(label)}`, (services) =>
      ({ ...toolSteps(services), ...loopSteps(services) })[name](input),
    );
    activity.attempt = Object.assign(process, { activity });
    return process;
  }

  /** Lets a process take so many steps, and tells Temporal if that ends its activity. */
  async advance(process, steps = Infinity, cause = undefined) {
    await process.advance(steps, cause);
    if (!process.ended || !this.processes.delete(process)) return;
    const { activity, error, result, controller } = process;
    if (controller.signal.aborted && (!error || error === controller.signal.reason)) return;
    // Rows that a restore took away, or that were pruned once their task had ended.
    const hasEnded = this.rows.tasks.some(({ id, state }) => id === activity?.input.taskId && state !== 'running');
    const isGone = this.lostAt || (hasEnded && this.counts.prune);
    const hopeless = error instanceof CountersignError && error.code === 'not_found' && isGone;
    // Rows that went while it was using them. Temporal tries the activity again.
    if (error && !hopeless && !(error instanceof Finding) && process.beganAt < this.lostAt)
      return this.abandon(process);
    if (error && !hopeless) throw error;
    if (activity && !controller.signal.aborted) {
      if (error) this.temporal.giveUp(activity, error);
      else this.temporal.complete(activity, result);
    }
  }

  /** Temporal gives an attempt up, and schedules another. */
  abandon(process) {
    process.controller.abort();
    if (process.activity?.attempt === process) process.activity.attempt = undefined;
  }

  kill(process) {
    this.abandon(process);
    this.processes.delete(process);
    process.killed = true;
  }

  /** All that people have done to stop money and that the database has held, each with when it was committed. */
  get committedStops() {
    const rejections = this.decisions.filter(({ verdict, receipt }) => verdict === 'reject' && receipt?.counted);
    return [
      ...this.freezes.map((freeze) => [freeze, freeze.from]),
      ...this.stops.filter(({ how }) => how === 'row').map((stop) => [stop, stop.at]),
      ...this.endings.map((ending) => [ending, ending.at]),
      ...this.schedule.halts.map((halt) => [halt, halt.at]),
      ...rejections.map((rejection) => [rejection, rejection.judgedAt]),
    ];
  }

  /** The outbox has been emptied by a chore that began then, so the witness must have all that came before. */
  noteWitnessed(beganAt) {
    if (beganAt < this.lostAt) return;
    for (const [stop, at] of this.committedStops) if (at < beganAt && !stop.lostAt) stop.witnessedAt ??= ++this.tick;
  }

  /** The database goes back to the backup. */
  async goBack() {
    await this.ledger.restore();
    await this.ledger.replaceServer();
    this.lostAt = ++this.tick;
    this.behind = true;
    for (const [stop, at] of this.committedStops) if (at > this.backedUpAt) stop.lostAt ??= this.lostAt;
    for (const send of this.provider.sends) if (send.committedAt > this.backedUpAt) send.lostAt ??= this.lostAt;
  }

  /** Runs a person's command. Undefined if it is refused, or if it is killed after so many `steps`. */
  async command(work, steps = Infinity) {
    const process = this.spawn('a command', ({ database }, temporal) => {
      const use = async (ask) => {
        if (this.way.away) throw new CountersignError('unavailable', 'Temporal does not answer.');
        return ask(temporal);
      };
      return work({ settings: SETTINGS, database, sql: database.sql, use });
    });
    await process.advance(steps);
    this.kill(process);
    if (process.error && !(process.error instanceof CountersignError)) throw process.error;
    return process.result;
  }

  /** An operation of the service, for a caller who may do all and has left, so that it waits for nothing. */
  perform(name, input, caller = {}, steps = Infinity) {
    const rights = { verified: true, reads: true, operates: true, approves: true };
    const asker = {
      subject: 'first',
      ...rights,
      left: AbortSignal.abort(),
      waiting: (wait) => wait(),
      spend() {},
      ...caller,
    };
    return this.command((link) => perform(this.contextOver(link), asker, name, input), steps);
  }

  /** Commands share their approvers, as those of one door do, since reading keys is slow. */
  contextOver(link) {
    this.approvers ??= contextOf(link, this.ledger.database, quiet).approvers;
    return { ...contextOf(link, link.database, quiet), approvers: this.approvers };
  }

  async pass(ms) {
    clock.now += ms;
    await this.sql`select setval('simulator.ms', ${clock.now})`;
    for (const timer of [...clock.timers].filter(({ at }) => at <= clock.now)) {
      if (!clock.timers.delete(timer) || timer.owner.killed) continue;
      await this.advance(timer.owner, Infinity, timer.fire);
    }
  }

  /** After each move. */
  async look() {
    clock.now += 100;
    const { events, requests, receipts, now, ...rows } = await look(this.sql, clock.now);
    clock.now = Number(now);
    for (const request of requests) {
      if (!bodies.has(request.body)) bodies.set(request.body, JSON.parse(request.body));
      request.body = bodies.get(request.body);
    }
    this.events.push(...events);
    for (const { jws, request, receipt } of receipts) {
      const decision = [...this.decisions, ...this.dropouts].find(
        (each) => each.jws === jws && each.body.id === request,
      );
      if (!decision.receipt || (receipt.counted && !decision.receipt.counted))
        Object.assign(decision, { receipt, judgedAt: ++this.tick });
    }
    this.before = this.rows;
    this.rows = { ...rows, requests, receipts };
    this.temporal.fireTimers();
    await this.temporal.flush();
  }
}
