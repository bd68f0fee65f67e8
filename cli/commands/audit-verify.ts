import type { Command } from 'commander';
import { problemsIn } from '../../auth/audit-checks.js';
import { openAudit } from '../../auth/audit-file.js';
import type { AuditRecord } from '../../auth/audit-record.js';
import type { Approvers } from '../../auth/quorum.js';
import { compileApprovers } from '../../config/people.js';
import { loadSettings } from '../../config/settings.js';
import { CountersignError } from '../../protocol/errors.js';
import { formatMoney } from '../../protocol/money.js';
import { print } from '../output.js';
import { readText } from '../signing/files.js';
import { labelled } from '../signing/request-view.js';

interface Options {
  publicKey?: string;
  approvers?: string;
}

function trustedKeys(given = loadSettings().publicKey): string[] {
  const keys = given?.split(/[\s,]+/).filter(Boolean) ?? [];
  if (keys.length > 0) return keys;
  throw new CountersignError(
    'invalid_config',
    "Give the deployment's public key, from a source that you trust, as --public-key or COUNTERSIGN_PUBLIC_KEY.",
  );
}

async function readApprovers(file: string): Promise<Approvers> {
  const text = await readText('the approvers file', file);
  try {
    return compileApprovers([JSON.parse(text.trim())].flat());
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new CountersignError('invalid_input', "The approvers file is not JSON. It lists the config's `approvers`.");
  }
}

function printFindings({ task, signedBy, requests, effects }: AuditRecord, approversPinned: boolean): void {
  const signatures = requests.flatMap(({ body, decisions }) =>
    decisions.map(({ subject, name, verdict }) => ({ request: body.id, subject, name, verdict })),
  );
  const listed = effects.map(({ key, tool, amount, state, approvalId }) => ({ key, tool, amount, state, approvalId }));
  const describeEffect = ({ tool, amount, state, approvalId }: (typeof listed)[number]): string =>
    `${tool}${amount ? ` ${formatMoney(amount)}` : ''}: ${state}, ${approvalId ? `as approved in ${approvalId}` : 'with no approval asked'}`;
  print(
    {
      valid: true,
      taskId: task.id,
      exportedAt: task.exportedAt,
      signedBy,
      approversPinned,
      signatures,
      effects: listed,
    },
    [
      'The file is as the deployment signed it, and its signatures bear it out.',
      ...labelled([
        ['Task', `${task.id}, ${task.state} as of ${task.exportedAt}`],
        ['Signed with', signedBy],
        ['Requester', task.requester],
        [
          'Signatures',
          signatures.map(({ request, name, subject, verdict }) => `${request}: ${verdict} by ${name} (${subject})`),
        ],
        ['Refused', task.refusedDecisions > 0 ? `${task.refusedDecisions} that did not count` : null],
        ['Effects', listed.length > 0 ? listed.map(describeEffect) : 'none'],
        ['Pruned', task.prunedAt && `${task.prunedAt}, so the goal, input, turns and reads are gone`],
        ['Approvers', approversPinned ? 'checked against your list' : 'as the file names them; --approvers pins them'],
      ]),
    ],
  );
}

async function verify(file: string, options: Options): Promise<void> {
  const record = openAudit(await readText('the audit file', file), trustedKeys(options.publicKey));
  const pinned = options.approvers === undefined ? undefined : await readApprovers(options.approvers);
  const problems = await problemsIn(record, pinned);
  if (problems.length === 0) return printFindings(record, pinned !== undefined);
  throw new CountersignError('refused', `The deployment signed this file, but it does not hold. ${problems.join(' ')}`);
}

export function defineVerify(command: Command): void {
  command
    .description('check an audit file offline')
    .argument('<file>', 'what `audit export` wrote')
    .option('--public-key <keys>', "the deployment's, and any older ones, separated by commas")
    .option('--approvers <file>', 'a JSON list of config entries; only these keys and roles count')
    .action(verify);
}
