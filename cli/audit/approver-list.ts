// `audit verify --approvers`: the config's entries, past and present.
import type { PinnedApprover } from '../../audit/record.js';
import type { ApproverEntry } from '../../config/define.js';
import { compileApprovers } from '../../config/people.js';
import { CountersignError } from '../../protocol/errors.js';
import { isObject } from '../../protocol/json.js';
import { excerpt } from '../../protocol/text.js';
import { mistake } from '../../tool-registry/checking.js';

function compile(entry: unknown): PinnedApprover[] {
  if (!isObject(entry))
    throw new CountersignError(
      'invalid_input',
      "Each entry of the approvers file is an object, as in the config's `approvers`.",
    );
  return [...compileApprovers([entry as unknown as ApproverEntry]).values()].map(
    ({ from = -Infinity, until = Infinity, ...approver }) => ({ ...approver, from, until }),
  );
}

/** A subject may have several entries. A key has one at a time, or its owner and roles would be in question. */
export function parseApproverList(text: string): PinnedApprover[] {
  let entries: unknown;
  try {
    entries = JSON.parse(text.trim());
  } catch {
    throw new CountersignError(
      'invalid_input',
      "The approvers file is not JSON in UTF-8. It lists the config's `approvers`.",
    );
  }
  const approvers = [entries].flat().flatMap(compile);
  const overlapping = approvers.find((one, index) =>
    approvers.some(
      (other, at) => at < index && other.keyId === one.keyId && other.from < one.until && one.from < other.until,
    ),
  );
  if (!overlapping) return approvers;
  throw mistake(`Approver "${excerpt(overlapping.subject)}"`, 'publicKey', 'it is listed twice for the same time');
}
