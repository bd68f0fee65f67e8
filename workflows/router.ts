import type { Report } from '../protocol/messages.js';

export type Route = 'model' | 'retrieve' | 'timer' | 'person' | 'stop';

/** What follows a report. An outcome in doubt is a wait, so it goes to a timer or a person, and never to the model. */
export function route({ status, wait }: Report): Route {
  if (wait) return wait.requestId ? 'person' : 'timer';
  if (status === 'stopped') return 'stop';
  return status === 'empty' ? 'retrieve' : 'model';
}
