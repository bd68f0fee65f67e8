// What the real workflows get in the place of `@temporalio/workflow`: see `tsconfig.json`. As in Temporal's own sandbox,
// one workflow runs at a time, until it can go no further.
import { clock } from './clock.js';

export { ActivityFailure, ApplicationFailure, CancelledFailure, TimeoutFailure } from '@temporalio/common';

let current;

/** Does `cause` inside a workflow, and returns once all that follows from it has happened. */
export async function activate(workflow, cause) {
  current = workflow;
  cause();
  for (let more = true; more; ) {
    await new Promise(setImmediate);
    const met = [...workflow.conditions].filter(({ test, until }) => until <= clock.now || test());
    for (const each of met) {
      workflow.conditions.delete(each);
      each.resolve(each.until < Infinity ? each.test() : undefined);
    }
    more = met.length > 0;
  }
}

export function condition(test, timeoutMs = Infinity) {
  return new Promise((resolve) => current.conditions.add({ test, resolve, until: clock.now + timeoutMs }));
}

export const sleep = (ms) => condition(() => false, ms);

export function scheduleActivity(name, [input]) {
  const workflow = current;
  return new Promise((resolve, reject) => workflow.schedule({ name, input, resolve, reject }));
}

export const scheduleLocalActivity = scheduleActivity;
export const defineSignal = (name) => name;
export const setHandler = (name, handler) => current.handlers.set(name, handler);
export const workflowInfo = () => current.info;
export const upsertSearchAttributes = () => {};
export const setCurrentDetails = () => {};

export const CancellationScope = {
  current: () => ({ cancelRequested: current.cancelRequested }),
  nonCancellable: (work) => work(),
};

export class ContinueAsNew extends Error {}

export const makeContinueAsNewFunc = () => (input) => Promise.reject(Object.assign(new ContinueAsNew(), { input }));
