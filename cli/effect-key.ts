import { KEY_START } from '../engine/queries/effects.js';
import { usageError } from './options.js';

export function asKey(text: string): string {
  if (KEY_START.test(text)) return text.toLowerCase();
  throw usageError('Expected 12 to 64 hex digits. `countersign effects --business-key KEY` finds them.');
}
