import { statSync } from 'node:fs';
import type { Command } from 'commander';
import { problemsIn } from '../../audit/checks.js';
import { openAudit } from '../../audit/file.js';
import type { AuditRecord } from '../../audit/record.js';
import { claimsIn } from '../../auth/decision.js';
import { loadSettings } from '../../config/settings.js';
import { isListDecision, type ListDecision } from '../../protocol/decision.js';
import { CountersignError } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { formatMoney } from '../../protocol/money.js';
import { describePeriod } from '../../protocol/report.js';
import { describeFile } from '../../protocol/request-view.js';
import { note, print } from '../output.js';
import { problemsOfFiles } from '../signing/documents.js';
import { readBytes, readText } from '../signing/files.js';
import { type Field, labelled } from '../signing/request-view.js';
import { parseApproverList } from './approver-list.js';
import { type CheckedFolder, checkFolder } from './folder.js';

const PROBLEMS_IN_MESSAGE = 10;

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

const howPinned = (pinned: boolean): string =>
  pinned ? 'checked against your list' : 'as the file names them; --approvers pins them';

/** What a reader of the signatures alone would miss. */
function remarksOn({ task: { stop }, requests, effects, freezes = [], undos = [] }: AuditRecord): Field[] {
  const overturned = requests.filter(
    ({ outcome, decisions }) => outcome === 'reject' && decisions.some(({ verdict }) => verdict === 'approve'),
  );
  return [
    ['Stopped', stop && `${stop.code}${stop.by ? `, in the name of ${stop.by}` : ''}`],
    ['Warnings', requests.flatMap(({ body }) => body.warnings?.map((warning) => `${body.id}: ${warning}`) ?? [])],
    ['Overturned', overturned.map(({ body }) => `${body.id} was rejected after it had been signed for`)],
    ['Undoes', effects.flatMap(({ undoes }) => (undoes ? `the effect ${undoes.slice(0, 12)}` : []))],
    [
      'Undo asked',
      undos.map(
        ({ askedBy, reason, problem }) => `by ${askedBy ?? 'onFailure'}: ${reason}${problem ? ` (${problem})` : ''}`,
      ),
    ],
    [
      'Freezes',
      freezes.map(
        ({ id, setBy, lifting }) => `${id}: set by ${setBy}${lifting ? `, lifted by ${lifting.subject}` : ''}`,
      ),
    ],
  ];
}

type Extent = Pick<ListDecision, 'count' | 'totals'>;

/** The count and totals of the list that a signature covers, if any. The signature must have been verified. */
function listIn(jws: string): Extent | undefined {
  const claims = claimsIn(jws);
  return isListDecision(claims) ? { count: claims.count, totals: claims.totals } : undefined;
}

const describeList = ({ count, totals }: Extent): string =>
  `, in a list of ${count}${totals.length > 0 ? ` for ${totals.map(formatMoney).join(' and ')}` : ''}`;

function printFindings(record: AuditRecord, approversPinned: boolean): void {
  const { task, signedBy, requests, effects, mandates = [], files = [], withFiles = false } = record;
  const signatures = [...mandates.map(({ request }) => request), ...requests].flatMap(({ body, decisions }) =>
    decisions.map(({ subject, name, verdict, jws }) => ({
      request: body.id,
      subject,
      name,
      verdict,
      list: listIn(jws),
    })),
  );
  const listed = effects.map(({ key, tool, amount, state, settlement = null, approvalId, mandateId }) => ({
    key,
    tool,
    amount,
    state,
    settlement,
    approvalId,
    ...(mandateId && { mandateId }),
  }));
  const unsigned = (mandateId?: string): string =>
    mandateId ? `inside the mandate ${mandateId}` : 'with no approval asked';
  const describeEffect = ({
    tool,
    amount,
    state,
    settlement,
    approvalId,
    mandateId,
  }: (typeof listed)[number]): string =>
    `${tool}${amount ? ` ${formatMoney(amount)}` : ''}: ${state}${settlement ? ` (${settlement})` : ''}, ${approvalId ? `as approved in ${approvalId}` : unsigned(mandateId)}`;
  print(
    {
      valid: true,
      taskId: task.id,
      exportedAt: task.exportedAt,
      signedBy,
      approversPinned,
      signatures,
      effects: listed,
      ...(files.length > 0 && { files, filesChecked: withFiles }),
    },
    [
      'The file is as the deployment signed it, and its signatures bear it out.',
      ...labelled([
        ['Task', `${task.id}, ${task.state} as of ${task.exportedAt}`],
        ['Signed with', signedBy],
        ['Requester', task.requester],
        [
          'Signatures',
          signatures.map(
            ({ request, name, subject, verdict, list }) =>
              `${request}: ${verdict} by ${name} (${subject})${list ? describeList(list) : ''}`,
          ),
        ],
        ...remarksOn(record),
        ['Refused', task.refusedDecisions > 0 ? `${task.refusedDecisions} that did not count` : null],
        ['Effects', listed.length > 0 ? listed.map(describeEffect) : 'none'],
        ['Files', files.map((file) => `${describeFile(file)}, ${withFiles ? 'checked' : 'not exported'}`)],
        ['Pruned', task.prunedAt && `${task.prunedAt}, so the goal, input, turns and reads are gone`],
        ['Approvers', howPinned(approversPinned)],
      ]),
    ],
  );
}

function printPeriod({ manifest, effects, signatures, unapproved }: CheckedFolder, approversPinned: boolean): void {
  const { since, until, tenant, exportedAt, signedBy } = manifest;
  const tasks = manifest.tasks.length;
  const found = { tasks, effects, signatures, unapproved };
  print({ valid: true, since, until, tenant, exportedAt, signedBy, approversPinned, ...found }, [
    'The folder has every task of its manifest, as the deployment signed them, and their signatures bear them out.',
    ...labelled([
      ['Period', describePeriod({ since: since ? new Date(since) : undefined, until: new Date(until) })],
      ['Tenant', tenant ?? 'all'],
      ['Exported', exportedAt],
      ['Signed with', signedBy],
      ['Tasks', String(tasks)],
      ['Effects', String(effects)],
      ['Signatures', String(signatures)],
      ['Unapproved', unapproved.map((taskId) => `${taskId} has a payment with no approval asked`)],
      ['Approvers', howPinned(approversPinned)],
    ]),
  ]);
}

/** An error is one line, so a long list goes to stderr. */
function refuseFor(problems: string[], verdict: string): void {
  if (problems.length === 0) return;
  const all = problems.length <= PROBLEMS_IN_MESSAGE;
  if (!all) for (const problem of problems) note(problem);
  const shown = all ? problems.join(' ') : `${problems[0]} All ${problems.length} problems are listed on stderr.`;
  throw new CountersignError('refused', `${verdict} ${shown}`);
}

async function verify(path: string, { publicKey, approvers }: Options): Promise<void> {
  const keys = trustedKeys(publicKey);
  const pinned =
    approvers === undefined ? undefined : parseApproverList(await readText('the approvers file', approvers));
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
    const checked = await checkFolder(path, keys, pinned);
    refuseFor(checked.problems, 'The deployment signed this manifest, but the folder does not hold.');
    return printPeriod(checked, pinned !== undefined);
  }
  const record = openAudit(await readBytes('the audit file', path, limits.auditFileBytes), keys);
  const problems = [...(await problemsIn(record, pinned)), ...(await problemsOfFiles(record, path))];
  refuseFor(problems, 'The deployment signed this file, but it does not hold.');
  printFindings(record, pinned !== undefined);
}

export function defineVerify(command: Command): void {
  command
    .description("check an audit file, or a period's folder, offline")
    .argument('<path>', 'what `audit export` wrote')
    .option('--public-key <keys>', "the deployment's, and any older ones, separated by commas")
    .option('--approvers <file>', 'a JSON list of config entries, each with any `from` and `until`; only these count')
    .action(verify);
}
