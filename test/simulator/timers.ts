// A stand-in for Temporal's schedules. None fires by itself: that is a move.
import { ScheduleAlreadyRunning, ScheduleNotFoundError } from '@temporalio/client';

/** `timers` has each schedule's options by its ID. `step` runs each call. */
export function scheduleClientOver(timers, step) {
  function find(id) {
    if (!timers.has(id)) throw new ScheduleNotFoundError('Not found.', id);
    return timers.get(id);
  }
  return {
    create: (options) =>
      step(() => {
        if (timers.has(options.scheduleId)) throw new ScheduleAlreadyRunning('Running already.', options.scheduleId);
        timers.set(options.scheduleId, options);
      }),
    getHandle: (id) => ({
      describe: () => step(() => structuredClone(find(id))),
      update: (change) => step(() => timers.set(id, change(find(id)))),
      pause: () => step(() => Object.assign(find(id).state, { paused: true })),
      unpause: () => step(() => Object.assign(find(id).state, { paused: false })),
      delete: () => step(() => find(id) && timers.delete(id)),
    }),
    async *list() {
      yield* timers.values();
    },
  };
}
