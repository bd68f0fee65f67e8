// `audit verify --approvers`: the config's entries, past and present.
import { z } from 'zod';
import type { PinnedApprover } from '../../audit/record.js';
import type { ApproverEntry } from '../../config/define.js';
import { compileApprovers } from '../../config/people.js';
import { CountersignError } from '../../protocol/errors.js';
import { isObject } from '../../protocol/json.js';
import { excerpt } from '../../protocol/text.js';
import { checked, mistake } from '../../tool-registry/checking.js';

const problem = 'expected a day in UTC such as 2026-03-31, or 2026-03-31T09:00:00+01:00';
const moment = z.union([z.iso.date(problem), z.iso.datetime({ offset: true, error: problem })], problem).nullish();
const dates = z.object({ from: moment, until: moment });

function compile(entry: unknown): PinnedApprover[] {
  if (!isObject(entry))
    throw new CountersignError(
      'invalid_input',
      "Each entry of the approvers file is an object, as in the config's `approvers`.",
    );
  const { from: _from, until: _until, ...configured } = entry;
  const owner = `Approver "${excerpt(String(entry.subject))}"`;
  const given = checked(owner, dates, entry);
  const [from, until] = [
    given.from ? Date.parse(given.from) : -Infinity,
    given.until ? Date.parse(given.until) : Infinity,
  ];
  if (from >= until) throw mistake(owner, 'until', 'it must be later than `from`');
  return [...compileApprovers([configured as unknown as ApproverEntry]).values()].map((approver) => ({
    ...approver,
    from,
    until,
  }));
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
