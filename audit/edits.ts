// An edit ends one call and makes another. These checks hold the second against what its editor signed.
import { canonicalJson, hashOf } from '../protocol/hash.js';
import { editKey, stepKey } from '../protocol/ids.js';
import { isObject } from '../protocol/json.js';
import { covers } from '../protocol/request.js';
import type { AuditedEffect, AuditedRequest, AuditRecord } from './record.js';
import type { Vote } from './votes.js';

export function keyFits({ task, requests, edits = [] }: AuditRecord, effect: AuditedEffect): boolean {
  const { key, tool, step, args } = effect;
  const old = edits.find((edit) => edit.key === key)?.edits;
  if (old === undefined) return key === stepKey(task.id, tool, step, hashOf(args));
  const edited = requests.some(({ topic, outcome }) => topic === old && outcome === 'edit');
  return edited && key === editKey(old, hashOf(args));
}

/** For a request that was decided by `vote`, an edit. */
export function editProblems(record: AuditRecord, { topic, body }: AuditedRequest, { signer, set }: Vote): string[] {
  const edit = record.edits?.find(({ edits }) => edits === topic);
  const next = record.requests.filter((other) => other.topic === edit?.key && other.body.kind === 'approval');
  if (!edit || next.length === 0) return ['It was edited, and no request took its place.'];
  const editors = [...(body.editors ?? []), signer.subject];
  const signed = { ...(isObject(edit.proposedBefore) && edit.proposedBefore), ...set };
  return [
    Object.keys(set ?? {}).every((field) => body.editable?.includes(field)) ? [] : 'Its edit sets a fixed field.',
    canonicalJson(edit.proposed) === canonicalJson(signed) ? [] : 'The new call is not what its editor signed.',
    ...next.flatMap(({ body: { id, args, tool, businessKey, businessKeys, policy, editors: named } }) => [
      edit.key === editKey(topic, hashOf(args)) && tool === body.tool ? [] : `${id} is not for the edited call.`,
      businessKey === body.businessKey && String(businessKeys) === String(body.businessKeys)
        ? []
        : `${id} has another business key.`,
      editors.every((editor) => named?.includes(editor)) ? [] : `${id} does not name all of its editors.`,
      covers(policy.approve ?? [], body.policy.approve ?? []) ? [] : `${id} takes fewer signers than this did.`,
    ]),
  ].flat();
}
