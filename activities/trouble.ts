// What makes trouble stand out in the Temporal UI: a red activity, and an attribute to filter by.
import { ApplicationFailure } from '@temporalio/activity';
import { ATTENTION, type CallReport, type MayFlag, TROUBLE, type TurnReport } from '../protocol/messages.js';
import { excerpt } from '../protocol/text.js';
import { askTemporal } from './host.js';
import { hasAttribute } from './inspect.js';

const ASK_AGAIN_AFTER_MS = 60_000;

/** A wait that ends by itself or with a signature is no trouble, and neither is a result that was wanted. */
const UNTROUBLED = new Set<CallReport['status']>([
  'ok',
  'empty',
  'edited',
  'stopped',
  'awaiting_approval',
  'rate_limited',
  'pending',
  'blocked',
]);

/** Asked only when there is something to flag. An attribute may be added at any time, and is never taken away. */
export function flagging(): <Report extends CallReport | TurnReport>(report: Report) => Promise<Report & MayFlag> {
  let [present, askedAt] = [false, 0];
  return async (report) => {
    const about: CallReport | TurnReport = report;
    const notable = 'refused' in about || ('effect' in about && ('hold' in about || !UNTROUBLED.has(about.status)));
    if (notable && !present && Date.now() - askedAt > ASK_AGAIN_AFTER_MS) {
      present = await askTemporal((temporal) => hasAttribute(temporal, ATTENTION)).catch(() => false);
      askedAt = Date.now();
    }
    return present ? { ...report, mayFlag: true } : report;
  };
}

/** Throws a report of trouble, for a workflow that takes it out of the failure again. */
export function failOnTrouble(report: CallReport): CallReport {
  if (UNTROUBLED.has(report.status)) return report;
  const detail =
    'request' in report
      ? report.request.detail
      : 'excerpt' in report
        ? report.excerpt
        : 'detail' in report
          ? report.detail
          : '';
  const message = `${report.status.replace('_', ' ')}: ${excerpt(detail ?? '')}`;
  const failure = ApplicationFailure.create({ type: TROUBLE, message, details: [report], nonRetryable: true });
  throw Object.assign(failure, { stack: '' });
}
