// What may leave without anyone being asked, and the ways to stop it. Each part loads by itself, so that none that fails
// can stand between a person and the freeze.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { visible } from '../../protocol/text.js';
import type { Output } from '../../service/table.js';
import { call, currentSession, split } from '../door.js';
import { Await, REFRESH_MS, useLoaded } from '../loading.js';
import { Banner, List, Row, Section, Sum } from '../parts.js';
import { Reason, reasonIn, Sheet } from '../sheet.js';
import { type Freeze, lift } from '../signing.js';
import { count, dotted, money, period, prose, time, toolName } from '../words.js';

type Of = { tenant: string };
type Mandate = Output<'listMandates'>['mandates'][number];

const scopeOf = ({ tenant, tool }: Freeze): string =>
  `${tool ? `${toolName(tool)} is` : 'All payments are'} frozen for ${tenant === null ? 'every company' : visible(tenant)}`;

function Freezes({ tenant }: Of): JSX.Element {
  const loaded = useLoaded(() => call('listFreezes', {}, tenant), REFRESH_MS);
  const [sheet, setSheet] = useState<Freeze | 'new'>();
  const [notes, setNotes] = useState<string[]>([]);
  const freezes = loaded.value?.freezes ?? [];
  const close = (): void => {
    setSheet(undefined);
    loaded.reload();
  };

  async function freeze(form: FormData): Promise<void> {
    const { inFlight, othersInFlight, warnings } = await call('freeze', { reason: reasonIn(form) ?? '' }, tenant);
    const underWay = inFlight.length + othersInFlight;
    setNotes([
      ...(underWay > 0 ? [`${count(underWay, 'payment')} had left already, and may still arrive.`] : []),
      ...warnings,
    ]);
  }

  return (
    <>
      <Await loaded={loaded}>
        {() =>
          freezes.map((each) => (
            <Banner key={each.id} tone="bad" title={scopeOf(each)}>
              <p>{visible(each.reason)}</p>
              <p class="quiet">
                {dotted(visible(each.setBy), time(each.setAt), `${count(each.held, 'payment')} held`)}
              </p>
              {currentSession()?.roles.includes('operator') ? (
                <button type="button" onClick={() => setSheet(each)}>
                  Unfreeze
                </button>
              ) : (
                <p class="quiet">An operator can unfreeze it.</p>
              )}
            </Banner>
          ))
        }
      </Await>
      {notes.map((note) => (
        <Banner key={note} tone="warn">
          {prose(note)}
        </Banner>
      ))}
      {!freezes.some(({ tool }) => tool === null) && (
        <div class="card padded stop">
          <div>
            <h2>Something looks wrong?</h2>
            <p class="quiet">A freeze stops every payment at once, even those that are approved.</p>
          </div>
          <button type="button" class="caution" onClick={() => setSheet('new')}>
            Freeze payments
          </button>
        </div>
      )}
      {sheet === 'new' && (
        <Sheet
          title={`Freeze all payments of ${visible(tenant)}`}
          action="Freeze now"
          isStop
          onSubmit={freeze}
          onClose={close}
        >
          <p class="quiet">Nothing more is sent until an operator signs to unfreeze. No payment is lost.</p>
          <Reason required />
        </Sheet>
      )}
      {typeof sheet === 'object' && (
        <Sheet
          title="Unfreeze"
          action="Sign"
          signs
          onSubmit={() => lift(sheet, tenant).then(() => setNotes([]))}
          onClose={close}
        >
          <div class="summary">
            <strong>{scopeOf(sheet)}</strong>
            <p>{visible(sheet.reason)}</p>
          </div>
          <p class="quiet">{count(sheet.held, 'held payment')} will be sent, unless something else holds them.</p>
        </Sheet>
      )}
    </>
  );
}

const SOURCES = {
  mandate: (id: string) => `Under the mandate ${visible(split(id).id)}`,
  tool: (id: string) => `${toolName(id)}, which may ask nobody`,
  signed: (id: string) => `${toolName(id)}, approved already`,
};

function Exposure({ tenant }: Of): JSX.Element {
  const loaded = useLoaded(() => call('getExposure', {}, tenant), REFRESH_MS);
  const bound = (value: string | null, currency: string): string =>
    value === null ? 'No limit' : money({ value, currency });
  return (
    <Section title="Exposure" hint="The most that could leave in the next 24 hours with no new signature.">
      <Await loaded={loaded}>
        {({ exposure }) =>
          exposure.length === 0 ? (
            <p class="card padded quiet">Nothing can leave without a new signature.</p>
          ) : (
            exposure.map(({ currency, max, sources }) => (
              <div key={currency} class="card">
                <div class="padded hero">
                  <p class="quiet">In {currency === '*' ? 'any currency' : currency}</p>
                  {max === null ? <p class="sum unbounded">No limit</p> : <Sum>{bound(max, currency)}</Sum>}
                </div>
                <List items={sources}>
                  {({ kind, id, max: own }) => (
                    <Row title={(SOURCES[kind] ?? visible)(id)} amount={bound(own, currency)} />
                  )}
                </List>
              </div>
            ))
          )
        }
      </Await>
    </Section>
  );
}

function Allowance({ max, left, per, currency }: Record<'max' | 'left' | 'per' | 'currency', string>): JSX.Element {
  const words = `${money({ value: left, currency })} left`;
  return (
    <div class="allowance">
      <p class="between">
        <span>
          <strong>{money({ value: max, currency })}</strong> in {period(per)}
        </span>
        <span class="quiet">{words}</span>
      </p>
      <progress aria-label="Used" aria-valuetext={words} max={Number(max)} value={Number(max) - Number(left)} />
    </div>
  );
}

function Mandates({ tenant }: Of): JSX.Element {
  const loaded = useLoaded(() => call('listMandates', {}, tenant), REFRESH_MS);
  const [ending, setEnding] = useState<Mandate>();
  const end = ({ id }: Mandate, form: FormData): Promise<void> =>
    call('endMandate', { id: split(id).id, reason: reasonIn(form) ?? '' }, tenant).then(loaded.reload);
  return (
    <Section title="Mandates" hint="Payments inside these bounds go out with nobody asked.">
      <Await loaded={loaded}>
        {({ mandates }) =>
          mandates.length === 0 ? (
            <p class="card padded quiet">No mandate is in force.</p>
          ) : (
            <List items={mandates}>
              {(mandate) => {
                const { id, currency, each, until, accounts, limits, signers } = mandate;
                return (
                  <li class="padded stack">
                    <div class="between">
                      <h3>{visible(split(id).id)}</h3>
                      <button type="button" class="caution" onClick={() => setEnding(mandate)}>
                        End mandate
                      </button>
                    </div>
                    <div>
                      <p class="code">{accounts.map(visible).join(', ')}</p>
                      <p class="quiet">
                        {dotted(
                          `Up to ${money({ value: each, currency })} each`,
                          `until ${time(until)}`,
                          `signed by ${signers.map(visible).join(', ')}`,
                        )}
                      </p>
                    </div>
                    {limits.map((limit) => (
                      <Allowance key={limit.per} {...limit} currency={currency} />
                    ))}
                  </li>
                );
              }}
            </List>
          )
        }
      </Await>
      {ending && (
        <Sheet
          title={`End the mandate ${visible(split(ending.id).id)}`}
          action="End it now"
          isStop
          onSubmit={(form) => end(ending, form)}
          onClose={() => setEnding(undefined)}
        >
          <p class="quiet">
            Each of its payments will need a signature again. A mandate that has ended cannot be resumed.
          </p>
          <Reason required />
        </Sheet>
      )}
    </Section>
  );
}

function Limits({ tenant }: Of): JSX.Element {
  const loaded = useLoaded(() => call('listLimits', {}, tenant), REFRESH_MS);
  return (
    <Section title="Limits">
      <Await loaded={loaded}>
        {({ limits }) =>
          limits.length === 0 ? (
            <p class="card padded quiet">No limit is set.</p>
          ) : (
            <List items={limits} first={8}>
              {({ by, payee, tools, excess, ...limit }) => (
                <li class="padded">
                  <Allowance {...limit} />
                  <p class="hint">
                    {dotted(
                      by ? visible(payee ?? 'Each payee') : 'All payees',
                      tools?.map(toolName).join(', '),
                      `what goes over ${excess}`,
                    )}
                  </p>
                </li>
              )}
            </List>
          )
        }
      </Await>
    </Section>
  );
}

export const Controls = ({ tenant }: Of): JSX.Element => (
  <>
    <Freezes tenant={tenant} />
    <Exposure tenant={tenant} />
    <Mandates tenant={tenant} />
    <Limits tenant={tenant} />
  </>
);
