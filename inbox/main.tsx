// The inbox: its frame, and which screen an address shows.
import './style.css';
import { type JSX, render } from 'preact';
import { useEffect, useErrorBoundary, useState } from 'preact/hooks';
import { messageOf } from '../protocol/errors.js';
import { fragmentOf, type Screen, screenAt } from '../protocol/links.js';
import { visible } from '../protocol/text.js';
import { call, currentSession, type Session, settings } from './door.js';
import { Await, REFRESH_MS, useLoaded } from './loading.js';
import { Empty, Heading, Icon } from './parts.js';
import { Controls } from './screens/controls.js';
import { Enrol, SignIn } from './screens/entrance.js';
import { Home } from './screens/home.js';
import { RequestScreen } from './screens/request.js';
import { RunScreen } from './screens/run.js';
import { Upcoming } from './screens/upcoming.js';
import { keepStandInKey, signOut } from './signing.js';
import { capital } from './words.js';

const TABS = [
  ['inbox', 'Inbox'],
  ['upcoming', 'Upcoming'],
  ['controls', 'Controls'],
] as const;

/** What `read` gives, and anew after each such event. */
function useAfter<Value>(event: string, read: () => Value): Value {
  const [value, setValue] = useState(read);
  useEffect(() => {
    const update = (): void => setValue(read());
    addEventListener(event, update);
    update();
    return () => removeEventListener(event, update);
  }, [event, read]);
  return value;
}

const currentHash = (): string => location.hash;

interface OfTenantProps {
  screen: Extract<Screen, { name: 'upcoming' | 'controls' }>;
  View(props: { tenant: string }): JSX.Element;
}

/** Money is added up and stopped for one tenant at a time. */
function OfTenant({ screen: { name, tenant: linked }, View }: OfTenantProps): JSX.Element {
  const loaded = useLoaded(() => call('listOwnTenants', {}), REFRESH_MS);
  const [wanted, setWanted] = useState(linked ?? sessionStorage.getItem('tenant'));
  const tenants = loaded.value?.tenants ?? [];
  const tenant = tenants.find((each) => each === wanted) ?? tenants[0];
  useEffect(() => {
    if (tenant === undefined) return;
    // A tenant that turns up later must not take the place of the one on the screen.
    setWanted(tenant);
    sessionStorage.setItem('tenant', tenant);
    if (linked) history.replaceState(null, '', fragmentOf({ name, tenant }));
  }, [name, linked, tenant]);
  return (
    <>
      <Heading title={capital(name)} above={tenants.length === 1 ? visible(tenant ?? '') : undefined}>
        {tenants.length > 1 && (
          <select aria-label="Company" value={tenant} onChange={({ currentTarget }) => setWanted(currentTarget.value)}>
            {tenants.map((each) => (
              <option key={each} value={each}>
                {visible(each)}
              </option>
            ))}
          </select>
        )}
      </Heading>
      {tenant === undefined ? (
        <Await loaded={loaded}>{() => <Empty icon="info" title="Nothing has been started yet" />}</Await>
      ) : (
        <View key={tenant} tenant={tenant} />
      )}
    </>
  );
}

function Current({ screen, session }: { screen?: Screen; session?: Session }): JSX.Element {
  const [error] = useErrorBoundary();
  if (error || !screen) {
    return (
      <Empty icon="warning" title={error ? 'This cannot be shown' : 'There is no such page'} isAlert>
        {error && <p>{visible(messageOf(error))}</p>}
        <a href={fragmentOf({ name: 'inbox' })}>Go to your inbox</a>
      </Empty>
    );
  }
  if (screen.name === 'enrol') return <Enrol />;
  if (!session) return <SignIn />;
  switch (screen.name) {
    case 'request':
      return <RequestScreen id={screen.id} session={session} />;
    case 'run':
      return <RunScreen tenant={screen.tenant} batch={screen.batch} session={session} />;
    case 'upcoming':
      return <OfTenant screen={screen} View={Upcoming} />;
    case 'controls':
      return <OfTenant screen={screen} View={Controls} />;
    case 'inbox':
      return <Home />;
  }
}

function App(): JSX.Element {
  const hash = useAfter('hashchange', currentHash);
  const session = useAfter('session', currentSession);
  const screen = screenAt(hash);
  return (
    <div class={TABS.some(([name]) => name === screen?.name) ? 'frame tabbed' : 'frame'}>
      <header class="top">
        <a class="brand" href={fragmentOf({ name: 'inbox' })}>
          <img src="icon.svg" alt="" />
          Countersign
        </a>
        {session && (
          <>
            <nav aria-label="Main">
              {TABS.map(([name, label]) => (
                <a key={name} href={fragmentOf({ name })} aria-current={screen?.name === name ? 'page' : undefined}>
                  <Icon name={name} />
                  {label}
                </a>
              ))}
            </nav>
            <span class="who">{visible(session.name)}</span>
            <button type="button" class="link" onClick={signOut}>
              Sign out
            </button>
          </>
        )}
      </header>
      {settings.standIn && <aside class="trial">Trial: this page signs with a development key.</aside>}
      <main>
        <Current key={hash} screen={screen} session={session} />
      </main>
    </div>
  );
}

keepStandInKey();
addEventListener('hashchange', keepStandInKey);
addEventListener('hashchange', () => scrollTo(0, 0));
// A static host may send no `frame-ancestors`, and a page in a frame can be covered with another.
if (top === self) render(<App />, document.body);
