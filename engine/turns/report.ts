import { FIND_TOOLS } from '../../protocol/built-ins.js';
import { effectOf, type NewCall } from '../../store/calls.js';
import type { Turn } from '../reports.js';
import { refTo, type Services } from '../services.js';

/** A recorded turn as the workflow needs it. Identical calls become one. */
export function turnReport(services: Services, rows: NewCall[]): Turn {
  const calls = [...new Map(rows.map((call) => [call.key, call])).values()];
  const refused = calls
    .filter(({ mutating, dispatched }) => mutating && !dispatched)
    .map((call) => effectOf({ ...call, businessKey: null, amount: null, replayed: false }, null));
  return {
    status: 'proposed',
    calls: calls.filter(({ dispatched }) => dispatched).map((call) => refTo(services, call)),
    ...(refused.length > 0 && { refused }),
    ...(calls.some(({ tool, args, looping }) => tool === FIND_TOOLS && args && !looping) && { retrieve: true }),
  };
}
