import type { Command } from 'commander';
import { pendingRequests, type RequestFilter } from '../../client/requests.js';
import { formatMoney } from '../../protocol/money.js';
import type { OpenRequest } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { table } from '../format.js';
import { withLink } from '../link.js';
import { print } from '../output.js';
import { addFilter } from '../signing/filter.js';
import { ageOf, timeLeft } from '../signing/request-view.js';

const HEADING = ['REQUEST', 'KIND', 'TOOL', 'AMOUNT', 'PAYEE', 'AGE', 'LEFT', 'SIGNED'];
const PAYEE_CHARS = 28;

/** `1/2`. Other kinds have no one total, because each of their verdicts has its own signers. */
function progressOf({ signatures, policy }: OpenRequest): string {
  const seats = policy.approve?.reduce((sum, { quorum }) => sum + quorum, 0);
  return seats ? `${signatures.length}/${seats}` : String(signatures.length);
}

function rowOf(request: OpenRequest): (string | null | undefined)[] {
  const { id, kind, tool, amount, payee } = request;
  const money = [amount && formatMoney(amount), payee && excerpt(payee, PAYEE_CHARS)];
  return [id, kind, tool, ...money, ageOf(request), timeLeft(request), progressOf(request)];
}

export function define(command: Command): void {
  addFilter(command)
    .option('--batch <label>', "only this batch's requests")
    .action(async (filter: RequestFilter) => {
      const requests = await withLink((link) => pendingRequests(link, filter));
      print(requests, requests.length > 0 ? table([HEADING, ...requests.map(rowOf)]) : ['No open requests.']);
    });
}
