import type { Command } from 'commander';
import { pendingRequests, type RequestFilter } from '../../client/calls.js';
import type { OpenRequest } from '../../protocol/request.js';
import { noticesOf } from '../../protocol/request-view.js';
import { excerpt } from '../../protocol/text.js';
import { table } from '../format.js';
import { note, print, withProgress } from '../output.js';
import { addFilter } from '../selection.js';
import { withService } from '../service.js';
import { ageOf, amountCell, timeLeft } from '../signing/request-view.js';

const HEADING = ['REQUEST', 'KIND', 'TOOL', 'AMOUNT', 'PAYEE', 'AGE', 'LEFT', 'SIGNED', 'NOTES'];
const PAYEE_CHARS = 28;
const NOTE_CHARS = 80;

/**
 * Signatures so far, such as `1/2`. A request with no `approve` has no one total, because each of its verdicts has its
 * own signers.
 */
function progressOf({ signatures, policy }: OpenRequest): string {
  const seats = policy.approve?.reduce((sum, { quorum }) => sum + quorum, 0);
  return seats ? `${signatures.length}/${seats}` : String(signatures.length);
}

/** `show` has each of these in full. */
function notesOn(request: OpenRequest): string {
  const { kind, warnings, dueAt, editors, editable, detail } = request;
  const notes = [
    warnings && `WARNING: ${excerpt(warnings.join(' '), NOTE_CHARS)}`,
    ...noticesOf(request).map((notice) => excerpt(notice, NOTE_CHARS)),
    kind === 'question' && excerpt(detail, NOTE_CHARS),
    kind === 'release' && 'pays nothing; lets it happen again',
    dueAt && `due ${dueAt}`,
    editors && `edited by ${editors.join(', ')}`,
    editable && `editable: ${editable.join(', ')}`,
  ];
  return notes.filter(Boolean).join('; ') || '-';
}

function rowOf(request: OpenRequest): (string | null | undefined)[] {
  const { id, kind, tool, payee } = request;
  const money = [amountCell(request), payee && excerpt(payee, PAYEE_CHARS)];
  return [id, kind, tool, ...money, ageOf(request), timeLeft(request), progressOf(request), notesOn(request)];
}

export function define(command: Command): void {
  addFilter(command)
    .option('--batch <label>', "only this batch's requests")
    .option('--parent <task>', "only the requests of this task's children")
    .action(async (filter: RequestFilter) => {
      await withService(async (service) => {
        const requests = await withProgress('Reading the requests', (say) =>
          pendingRequests(service, filter, (read) => say(`Reading the requests: ${read}`)),
        );
        print(
          requests,
          requests.length > 0
            ? table([HEADING, ...requests.map(rowOf)])
            : ['No open requests. `countersign upcoming` has the signed payments that still wait.'],
        );
        if (requests.length > 0) return;
        const { days } = await service.call('getUpcoming', { tenant: filter.tenant, batch: filter.batch });
        if (days.some(({ signed }) => Number(signed) > 0))
          note('Some payments need no signature, and wait to be sent. `countersign upcoming` adds them up.');
      });
    });
}
