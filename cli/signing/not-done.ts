// What a batch or a task has left undone, in words.
import { formatMoney } from '../../protocol/money.js';
import type { Gaps } from '../../protocol/review.js';
import { isInDoubt } from '../../protocol/task.js';
import { keysText } from '../format.js';

export function gapLines(gaps: Gaps): string[] {
  return [
    ...gaps.notDone.map(({ taskId, tool, amount, status, ...keyed }) => {
      const call = [tool, amount && formatMoney(amount), keysText(keyed)].filter(Boolean).join(', ');
      return `${taskId}: ${call} (${isInDoubt(status) ? 'in doubt' : status.replace('_', ' ')})`;
    }),
    ...gaps.tasksNotDone.map(({ taskId, reason }) => `${taskId}: ${reason}`),
  ];
}
