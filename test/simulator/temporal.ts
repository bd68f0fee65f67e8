// A stand-in for Temporal's server and client. The workflows, the sweeper, the witness and `recover` are the real ones.
import { randomUUID } from 'node:crypto';
import { WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import { agentTask, checkSettlements, paymentRun, settleEffect } from '../../workflows/index.js';
import { clock } from './clock.js';
import { ActivityFailure, activate, ContinueAsNew } from './sandbox.js';
import { scheduleClientOver } from './timers.js';

const definitions = { agentTask, checkSettlements, paymentRun, settleEffect };
const NOT_FOUND = { name: 'ServiceError', code: 5, details: 'Not found.', metadata: {} };
const copy = (value) => JSON.parse(JSON.stringify(value) ?? 'null');

export class Temporal {
  workflows = new Map();
  /** The activities that are scheduled and have not completed. */
  activities = new Set();
  /** By workflow ID, the runs of each witness, oldest first. */
  witnesses = new Map();
  /** The schedules, by ID. */
  timers = new Map();
  /** What workflows have yet to be told. */
  news = [];

  start(type, { workflowId, args, workflowIdReusePolicy, workflowIdConflictPolicy }) {
    const earlier = this.workflows.get(workflowId);
    if (earlier && workflowIdConflictPolicy === 'TERMINATE_EXISTING') this.close(earlier, 'TERMINATED');
    if (earlier && (earlier.status === 'RUNNING' || workflowIdReusePolicy === 'REJECT_DUPLICATE'))
      throw new WorkflowExecutionAlreadyStartedError('Started already.', workflowId, type);
    const info = { workflowId, taskQueue: 'simulator', historyLength: 0, typedSearchAttributes: new Map() };
    const workflow = { id: workflowId, type, args, info, status: 'RUNNING', conditions: new Set() };
    // A run's ID ends in random digits and an undo's in the time, which would not survive shrinking.
    workflow.name = workflowId.replace(/^(run:.*):\w+$/, '$1').replace(/-\d{13}$/, '');
    workflow.handlers = new Map();
    workflow.startTime = new Date(clock.now);
    workflow.cancelRequested = new Promise((_, reject) => Object.assign(workflow, { cancel: reject }));
    workflow.cancelRequested.catch(() => {});
    workflow.schedule = (activity) => {
      if (workflow.status !== 'RUNNING') return;
      const { key, step, tool } = activity.input;
      const label = `${workflow.name} ${activity.name} ${key?.slice(0, 4) ?? step ?? tool ?? ''}`.trim();
      this.activities.add({ ...activity, input: copy(activity.input), label, workflow, attempt: undefined });
    };
    this.workflows.set(workflowId, workflow);
    this.tell(workflow, () =>
      definitions[type](...copy(args)).then(
        () => this.close(workflow, 'COMPLETED'),
        (error) => this.fail(workflow, error),
      ),
    );
    return workflow;
  }

  fail(workflow, error) {
    if (workflow.status !== 'RUNNING') return;
    const expected = error instanceof ContinueAsNew || /Failure$/.test(error.name);
    if (!expected) this.crash = error;
    workflow.failure = { applicationFailureInfo: { type: error.type } };
    this.close(workflow, 'FAILED');
    if (error instanceof ContinueAsNew) this.restart(workflow, [error.input]);
  }

  /** A new run with the signals that the old one had yet to read. */
  restart(workflow, args) {
    const next = this.start(workflow.type, { workflowId: workflow.id, args });
    for (const each of this.news) if (each.workflow === workflow && each.signal) this.signal(next, ...each.signal);
    if (workflow.cancelled) this.cancel(next);
    return next;
  }

  close(workflow, status) {
    if (workflow.status !== 'RUNNING') return;
    Object.assign(workflow, { status, closeTime: new Date() });
    for (const activity of this.activities) if (activity.workflow === workflow) this.activities.delete(activity);
  }

  tell(workflow, cause, signal) {
    this.news.push({ workflow, cause, signal });
  }

  signal(workflow, name, value) {
    this.tell(workflow, () => workflow.handlers.get(name)?.(value), [name, value]);
  }

  cancel(workflow) {
    workflow.cancelled = true;
    this.tell(workflow, () => workflow.cancel(new Error('Cancelled.')));
  }

  complete(activity, output) {
    if (this.activities.delete(activity)) this.tell(activity.workflow, () => activity.resolve(copy(output)));
  }

  giveUp(activity, cause) {
    const failure = new ActivityFailure('Failed.', activity.name, activity.label, undefined, undefined, cause);
    if (this.activities.delete(activity)) this.tell(activity.workflow, () => activity.reject(failure));
  }

  get running() {
    return [...this.workflows.values()].filter(({ status }) => status === 'RUNNING');
  }

  get nextTimer() {
    return Math.min(...this.running.flatMap(({ conditions }) => [...conditions].map(({ until }) => until)));
  }

  fireTimers() {
    for (const workflow of this.running)
      if ([...workflow.conditions].some(({ until }) => until <= clock.now)) this.tell(workflow, () => {});
  }

  /** Has every workflow read its news. They go by name, since a statement may have found them in any order. */
  async flush() {
    this.news.sort((a, b) => a.workflow.id.localeCompare(b.workflow.id));
    for (let next = this.news.shift(); next; next = this.news.shift())
      if (next.workflow.status === 'RUNNING') await activate(next.workflow, next.cause);
    if (this.crash) throw this.crash;
  }

  describe(id) {
    const run = this.witnesses.get(id)?.at(-1);
    if (run) return run;
    const workflow = this.workflows.get(id);
    if (!workflow) throw new WorkflowNotFoundError('Not found.', id, undefined);
    const raw = { workflowExtendedInfo: { cancelRequested: workflow.cancelled } };
    return { status: { name: workflow.status }, startTime: workflow.startTime, closeTime: workflow.closeTime, raw };
  }

  open(id) {
    const workflow = this.workflows.get(id);
    if (workflow?.status !== 'RUNNING') throw new WorkflowNotFoundError('Not found.', id, undefined);
    return workflow;
  }

  /** A signal to a witness. `start`: it begins a run if none is open. */
  witness(workflowId, header, input, start) {
    const runs = this.witnesses.get(workflowId) ?? [];
    if (runs.at(-1)?.status.name !== 'RUNNING') {
      if (!start) throw Object.assign(new Error('Not found.'), NOT_FOUND);
      const startTime = new Date(clock.now + runs.length);
      runs.push({
        workflowId,
        runId: randomUUID(),
        startTime,
        status: { name: 'RUNNING' },
        historyLength: 0,
        events: [],
      });
      this.witnesses.set(workflowId, runs);
    }
    const run = runs.at(-1);
    run.events.push({ workflowExecutionSignaledEventAttributes: { header, input } });
    run.historyLength++;
    return {};
  }

  witnessRun(workflowId, runId) {
    return this.witnesses.get(workflowId)?.findLast((run) => (runId ?? run.runId) === run.runId);
  }

  async *list(query) {
    if (query.includes("'witness'")) return yield* [...this.witnesses.values()].flat();
    for (const { id, type, status } of this.workflows.values())
      if (query.includes(`'${type}'`) && query.toUpperCase().includes(`'${status}'`)) yield { workflowId: id, type };
  }

  /** `step` runs each call, so that whoever makes it can be stopped or killed just before. */
  client(step = async (call) => call()) {
    const handleOf = (id, runId) => ({
      describe: () => step(() => this.describe(id)),
      signal: (name, value) => step(() => this.signal(this.open(id), name, value)),
      cancel: () => step(() => this.cancel(this.open(id))),
      terminate: () => step(() => Object.assign(this.witnessRun(id, runId).status, { name: 'TERMINATED' })),
      fetchHistory: () => step(() => this.witnessRun(id, runId)),
    });
    const latest = ({ execution: { workflowId, runId }, maximumPageSize }) => {
      const failure = this.workflows.get(workflowId)?.failure;
      const closing = failure ? [{ workflowExecutionFailedEventAttributes: { failure } }] : [];
      const events = this.witnessRun(workflowId, runId)?.events ?? closing;
      return { history: { events: events.slice(-maximumPageSize).reverse() } };
    };
    const everyAttribute = new Proxy({}, { has: () => true });
    return {
      options: { namespace: 'simulator', loadedDataConverter: { payloadCodecs: [] } },
      connection: { operatorService: { listSearchAttributes: async () => ({ customAttributes: everyAttribute }) } },
      withDeadline: (_, ask) => ask(),
      workflow: {
        start: (type, options) => step(() => this.start(type, options)),
        getHandle: handleOf,
        list: ({ query }) => this.list(query),
      },
      schedule: scheduleClientOver(this.timers, step),
      workflowService: {
        getWorkflowExecutionHistoryReverse: (request) => step(() => latest(request)),
        signalWorkflowExecution: ({ workflowExecution, header, input }) =>
          step(() => this.witness(workflowExecution.workflowId, header, input, false)),
        signalWithStartWorkflowExecution: ({ workflowId, header, signalInput }) =>
          step(() => this.witness(workflowId, header, signalInput, true)),
      },
    };
  }
}
