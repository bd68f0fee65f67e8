// All that can happen. A move is plain JSON, and names its target, so that it means the same in a shorter run.
// `draw` gives one, or nothing if none is possible now. `make` returns false if its target is not there.

import { BANK } from './bank.js';
import { CALLERS } from './callers.js';
import { LOSSES } from './losses.js';
import { OPERATORS } from './operators.js';
import { SCHEDULES } from './schedules.js';
import { SIGNERS } from './signers.js';
import { WORKERS } from './workers.js';

export const MOVES = { ...CALLERS, ...WORKERS, ...SCHEDULES, ...BANK, ...SIGNERS, ...OPERATORS, ...LOSSES };
