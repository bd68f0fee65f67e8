// The checker. It reads the bank's statement and the ledger's tables, and shares no code with the product.
import { createHash, verify } from 'node:crypto';
import canonicalize from 'canonicalize';
import { needsApproval } from './terms.mjs';

export async function readBooks(bankUrl, rows) {
  return {
    statement: await (await fetch(`${bankUrl}/statement`)).json(),
    owed: (await rows(`select input->>'owes' as invoice from tasks`)).map(({ invoice }) => invoice),
    effects: await rows(`
      select key, tool, state, args->>'invoice' as invoice, amount_minor::text as cents,
        coalesce((
          select json_agg(json_build_object('request', body, 'jws', jws))
          from requests join decisions on request_id = requests.id
          where topic = key and kind = 'approval' and decisions.created_at <= first_sent_at
        ), '[]') as signatures
      from effects`),
  };
}

function approves({ request, jws }, payment, approverKey) {
  const [header, payload, signature] = jws.split('.');
  const { verdict, digest } = JSON.parse(Buffer.from(payload, 'base64url').toString());
  return (
    verify(null, Buffer.from(`${header}.${payload}`), approverKey, Buffer.from(signature, 'base64url')) &&
    verdict === 'approve' &&
    digest === createHash('sha256').update(canonicalize(request)).digest('hex') &&
    ['invoice', 'amount', 'currency', 'account'].every((field) => request.preview[field] === payment[field])
  );
}

/** Every finding, as `{ kind, invoice, tool, why }`. The kinds are `duplicated`, `lost` and `unapproved`. */
export function check({ statement, owed, effects }, approverKey) {
  const findings = [];
  const note = (kind, invoice, effect, why) => findings.push({ kind, invoice, tool: effect?.tool, why });
  const ledger = new Map(effects.map((effect) => [effect.key, effect]));
  const paid = new Map();

  for (const payment of statement) {
    const { id, invoice, amount, reference } = payment;
    const effect = ledger.get(reference);
    if (paid.has(invoice)) note('duplicated', invoice, effect, `${id} repeats ${paid.get(invoice)}`);
    else paid.set(invoice, id);

    if (effect?.invoice !== invoice || effect.cents !== amount.replace('.', '')) {
      note('unapproved', invoice, effect, `the ledger never ordered ${id}`);
    } else if (needsApproval(amount) && !effect.signatures.some((signed) => approves(signed, payment, approverKey))) {
      note('unapproved', invoice, effect, `nobody had signed for ${id} when it was sent`);
    }
  }

  const references = new Set(statement.map(({ reference }) => reference));
  for (const effect of effects) {
    const truth = references.has(effect.key) ? 'applied' : 'not_applied';
    if (effect.state !== truth)
      note('lost', effect.invoice, effect, `the ledger says ${effect.state}, the bank ${truth}`);
  }
  for (const invoice of owed) if (!paid.has(invoice)) note('lost', invoice, undefined, 'it was owed and never paid');
  return findings;
}
