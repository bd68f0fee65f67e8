// The sheet on which one verdict on one request is filled in and signed.

import type { JSX } from 'preact';
import type { Choice } from '../../protocol/decision.js';
import { canonicalJson } from '../../protocol/hash.js';
import { isObject } from '../../protocol/json.js';
import type { OpenRequest, Verdict } from '../../protocol/request.js';
import { kindNamed } from '../../protocol/request-kinds.js';
import { visible } from '../../protocol/text.js';
import { type Field, Input, propertiesOf, valueIn, valuesIn } from '../fields.js';
import { Sum } from '../parts.js';
import { Reason, reasonIn, Sheet } from '../sheet.js';
import { decide, type Receipt } from '../signing.js';
import { amountOf, dotted, kindOf, titleOf, toolName, WORDING } from '../words.js';

const CONSEQUENCES: Record<Verdict, string> = {
  approve: 'Your signature covers exactly what you were shown. You can still reject it until it is sent.',
  reject: 'One rejection is enough, and it cannot be taken back.',
  edit: 'Your changes make a new request, which someone else must sign.',
  answer: 'The task goes on with your answer.',
  applied: 'Sign this only if the bank shows that it went through. It will not be sent again.',
  not_applied: 'Sign this only if the bank shows that it did not go through. If it did, it could be paid twice.',
  retry: 'The task goes on.',
  abort: 'The task ends, and starts nothing more.',
};

function consequenceOf({ kind }: OpenRequest, verdict: Verdict): string {
  return kindNamed(kind)?.consequences?.[verdict] ?? CONSEQUENCES[verdict];
}

function fieldsFor({ answer = {}, editable = [], args }: OpenRequest, verdict: Verdict): Field[] {
  if (verdict === 'answer') return propertiesOf(answer) ?? [{ name: 'answer', schema: answer, required: true }];
  return (verdict === 'edit' ? editable : []).map((name) => {
    const initial = isObject(args) ? args[name] : undefined;
    return { name, initial, schema: { type: typeof initial }, required: initial !== undefined };
  });
}

function choiceIn(form: FormData, request: OpenRequest, verdict: Verdict): Choice {
  const fields = fieldsFor(request, verdict);
  const choice = { verdict, reason: reasonIn(form) };
  if (verdict === 'answer')
    return {
      ...choice,
      result: propertiesOf(request.answer ?? {}) ? valuesIn(form, fields) : valueIn(form, fields[0] as Field),
    };
  if (verdict !== 'edit') return choice;
  const changed = fields.filter((field) => canonicalJson(valueIn(form, field)) !== canonicalJson(field.initial));
  if (changed.length === 0) throw new Error('Nothing is changed yet.');
  return { ...choice, set: valuesIn(form, changed) };
}

interface Props {
  request: OpenRequest;
  verdict: Verdict;
  onSigned(receipt: Receipt): void;
  onClose(): void;
}

export function VerdictSheet({ request, verdict, onSigned, onClose }: Props): JSX.Element {
  const { account, mandate, warnings = [] } = request;
  const submit = async (form: FormData): Promise<void> => {
    const receipt = await decide(request, choiceIn(form, request, verdict));
    // The sheet stays, so that what was typed can be mended.
    if (receipt.counted === false) throw new Error(`That did not count. ${receipt.message}`);
    onSigned(receipt);
  };
  return (
    <Sheet
      title={WORDING.verdict(verdict)}
      action="Sign"
      signs
      isStop={verdict === 'reject' || verdict === 'abort'}
      onSubmit={submit}
      onClose={onClose}
    >
      <div class="summary">
        <p class="quiet">{dotted(kindOf(request), request.tool && toolName(request.tool))}</p>
        <Sum>{amountOf(request)}</Sum>
        <bdi>{titleOf(request)}</bdi>
        <p class="code">{(mandate?.accounts ?? [account ?? '']).map(visible).join(', ')}</p>
      </div>
      {fieldsFor(request, verdict).map((field) => (
        <Input key={field.name} {...field} />
      ))}
      {verdict !== 'approve' && verdict !== 'answer' && <Reason />}
      {verdict === 'approve' && warnings.length > 0 && (
        <label class="tick">
          <input type="checkbox" required />I have checked the {warnings.length > 1 ? 'warnings' : 'warning'}
        </label>
      )}
      <p class="quiet">{consequenceOf(request, verdict)}</p>
    </Sheet>
  );
}
