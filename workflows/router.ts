import type { CallReport, Delay, Question, TurnReport } from '../protocol/messages.js';

export type Route = 'model' | 'retrieve' | 'timer' | 'person' | 'stop';

/** What follows a status. An outcome in doubt goes to a timer or a person, and never to the model. */
export function route(status: (CallReport | TurnReport)['status']): Route {
  switch (status) {
    case 'rate_limited':
    case 'pending':
    case 'recovering':
    case 'blocked':
    case 'model_unavailable':
      return 'timer';
    case 'awaiting_approval':
    case 'unknown':
    case 'auth_error':
    case 'looping':
    case 'budget_exhausted':
      return 'person';
    case 'empty':
      return 'retrieve';
    case 'stopped':
      return 'stop';
    default:
      return 'model';
  }
}

export function mustWait(report: CallReport | TurnReport): report is Delay | Question {
  return route(report.status) === 'timer' || route(report.status) === 'person';
}
