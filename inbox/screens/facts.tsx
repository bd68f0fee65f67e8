// Lays out what `factsOf` says of a request: the money and the warnings first, and the model's words apart.
import type { JSX } from 'preact';
import { groupBy } from '../../protocol/groups.js';
import type { Json } from '../../protocol/json.js';
import type { OpenRequest } from '../../protocol/request.js';
import { comparisonIn, type Fact, factsOf, type Part } from '../../protocol/request-view.js';
import { visible } from '../../protocol/text.js';
import { Document } from '../documents.js';
import { Banner, Section, Sum, Tag } from '../parts.js';
import { capital, prose, WORDING } from '../words.js';

const LABELS: Record<string, string> = {
  Tenant: 'Company',
  Requester: 'Started by',
  Batch: 'Payment run',
  'Business key': 'Reference',
  'By tasks of': 'Who may spend',
  'May land till': 'May arrive until',
  Arguments: 'What it asked for',
  Preview: 'Details',
  Digest: 'Fingerprint',
  RELEASE: 'What it does',
};

/** The facts that open a request, in large type and with no label. */
const LEADS = ['Amount', 'Payee', 'MANDATE', 'Question'];
const CODES = ['Account', 'To accounts', 'Digest'];

/** Each value in a structure, with the path to it. */
function leavesOf(value: Json, path: string[] = []): [path: string, text: string][] {
  const entries = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  if (entries.length > 0)
    return entries.flatMap(([key, child]) =>
      leavesOf(child, [...path, Array.isArray(value) ? String(Number(key) + 1) : key]),
    );
  return [[path.join(' › '), typeof value === 'string' && value !== '' ? value : JSON.stringify(value)]];
}

function Value({ fact: { part, label, lines, json, note } }: { fact: Fact }): JSX.Element {
  if (json !== undefined) {
    return (
      <dl class="leaves">
        {leavesOf(json).map(([path, text]) => (
          <div key={path}>
            <dt>{visible(path)}</dt>
            <dd>{visible(text)}</dd>
          </div>
        ))}
      </dl>
    );
  }
  return (
    <>
      {lines.map((line) => (
        <p key={line} class={CODES.includes(label) ? 'code' : undefined}>
          {part === 'standing' ? prose(line) : visible(line)}
        </p>
      ))}
      {note && <Tag tone="warn">{capital(note.toLowerCase())}</Tag>}
    </>
  );
}

const Facts = ({ facts }: { facts: Fact[] }): JSX.Element => (
  <dl class="facts">
    {facts.map((fact) => (
      <div key={fact.label} class={fact.json !== undefined || fact.part === 'model' ? 'wide' : undefined}>
        <dt>{LABELS[fact.label] ?? fact.label}</dt>
        <dd>
          <Value fact={fact} />
        </dd>
      </div>
    ))}
  </dl>
);

function Warning({ text, request }: { text: string; request: OpenRequest }): JSX.Element {
  const [was, is] = comparisonIn(text, request) ?? [];
  return (
    <Banner tone="warn" title="Check this before you sign">
      {prose(text)}
      {was !== undefined && (
        <dl class="comparison">
          <dt>Before</dt>
          <dd class="code">{visible(was)}</dd>
          <dt>Now</dt>
          <dd class="code now">{visible(is ?? '')}</dd>
        </dl>
      )}
    </Banner>
  );
}

export function RequestFacts({ request }: { request: OpenRequest }): JSX.Element {
  const parts = groupBy(factsOf(request, WORDING), ({ part }) => part);
  const of = (part: Part): Fact[] => parts.get(part) ?? [];
  const { tenant, files = [] } = request;
  const leads = of('matter').filter(({ label }) => LEADS.includes(label));
  const why = of('standing').filter(({ label }) => label === 'Why');
  const others = of('matter').filter(({ label }) => !LEADS.includes(label));
  return (
    <>
      {of('matter').length > 0 && (
        <div class="card padded hero">
          {leads.map(({ label, lines }) =>
            label === 'Amount' ? (
              <Sum key={label}>{lines[0]}</Sum>
            ) : (
              <p key={label} class="payee">
                <span class="unseen">{label}: </span>
                <bdi>{visible(lines.join(' '))}</bdi>
              </p>
            ),
          )}
          {others.length > 0 && <Facts facts={others} />}
        </div>
      )}
      {of('warning').map(({ lines: [text = ''] }) => (
        <Warning key={text} text={text} request={request} />
      ))}
      <Section title="Why you are asked">
        <div class="card padded hero">
          {why.map((fact) => (
            <Value key={fact.label} fact={fact} />
          ))}
          <Facts facts={of('standing').filter((fact) => !why.includes(fact))} />
        </div>
      </Section>
      {files.length > 0 && (
        <Section title="Documents">
          <ul class="card list">
            {files.map((file) => (
              <Document key={file.sha256 + file.name} file={file} tenant={tenant} />
            ))}
          </ul>
        </Section>
      )}
      {of('evidence').length > 0 && (
        <Section title="From your systems">
          <div class="card padded">
            <Facts facts={of('evidence')} />
          </div>
        </Section>
      )}
      {of('model').length > 0 && (
        <Section title="From the assistant" hint="The assistant or whoever started it wrote this. Do not rely on it.">
          <div class="card padded unverified">
            <Facts facts={of('model')} />
          </div>
        </Section>
      )}
      <details class="card">
        <summary>Technical details</summary>
        <div class="padded">
          <Facts facts={of('record')} />
        </div>
      </details>
    </>
  );
}
