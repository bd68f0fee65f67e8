// The two screens that need no sign-in.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { checkLabel } from '../../protocol/ids.js';
import { fragmentOf } from '../../protocol/links.js';
import { settings } from '../door.js';
import { useAction } from '../loading.js';
import { Back, Banner, Heading, Icon } from '../parts.js';
import { makePasskey, signIn } from '../signing.js';

export function SignIn(): JSX.Element {
  const { busy, error, run } = useAction();
  return (
    <div class="entrance">
      <img src="icon.svg" alt="" />
      <Heading title="Sign in to your inbox" />
      <p class="quiet">Review payments, and sign them with your fingerprint, face or PIN.</p>
      {error && <Banner tone="bad">{error}</Banner>}
      <button type="button" class="primary" aria-busy={busy} onClick={() => run(signIn)}>
        <Icon name="key" />
        {settings.standIn ? 'Sign in with the development key' : 'Sign in with a passkey'}
      </button>
      <p class="quiet">
        New here? <a href={fragmentOf({ name: 'enrol' })}>Set up a passkey</a>
      </p>
    </div>
  );
}

async function entryFrom(form: FormData): Promise<string> {
  const read = (field: string): string => String(form.get(field)).trim();
  const listOf = (field: string): string[] =>
    read(field)
      .split(/\s*,\s*/)
      .filter(Boolean);
  const subject = read('subject');
  const name = read('name');
  const roles = listOf('roles');
  const tenants = listOf('tenants');
  checkLabel('user ID', subject);
  for (const role of [roles[0], ...roles]) checkLabel('role', role);
  for (const tenant of [tenants[0], ...tenants]) checkLabel('company', tenant);
  return JSON.stringify({ subject, name, roles, tenants, ...(await makePasskey(subject, name)) }, null, 2);
}

const FIELDS = [
  ['name', 'Your name', 'As others will see your signature.', ''],
  ['subject', 'Your user ID', 'Exactly as your company login has it, so that you cannot sign what you asked for.', ''],
  ['roles', 'Your roles', 'Such as treasury or cfo, with commas between them.', 'approver'],
  ['tenants', 'Companies that you sign for', 'With commas between them, or * for all.', ''],
];

function Entry({ entry }: { entry: string }): JSX.Element {
  const [copied, setCopied] = useState(false);
  const { error, run } = useAction();
  return (
    <div class="card padded stack">
      <Banner tone="good" title="Your passkey is made">
        Send this entry to your operator. You can sign in once they have added it. It holds nothing secret.
      </Banner>
      <pre>{entry}</pre>
      {error && <Banner tone="bad">It could not be copied. Select the text, and copy it by hand.</Banner>}
      <button
        type="button"
        class="primary"
        onClick={() => run(() => navigator.clipboard.writeText(entry).then(() => setCopied(true)))}
      >
        {copied ? 'Copied' : 'Copy the entry'}
      </button>
    </div>
  );
}

export function Enrol(): JSX.Element {
  const [entry, setEntry] = useState<string>();
  const { busy, error, run } = useAction();
  return (
    <div class="narrow stack">
      <Back to={{ name: 'inbox' }}>Inbox</Back>
      <Heading title="Set up a passkey" />
      {entry ? (
        <Entry entry={entry} />
      ) : (
        <form
          class="card padded stack"
          onSubmit={(event) => {
            event.preventDefault();
            const form = new FormData(event.currentTarget);
            run(() => entryFrom(form).then(setEntry));
          }}
        >
          <p class="quiet">Your operator tells you what to enter, and checks it before you can sign anything.</p>
          {FIELDS.map(([name, label, hint, initial]) => (
            <label key={name}>
              {label}
              <small>{hint}</small>
              <input name={name} defaultValue={initial} required autocapitalize="none" spellcheck={false} />
            </label>
          ))}
          {error && <Banner tone="bad">{error}</Banner>}
          <button type="submit" class="primary" aria-busy={busy}>
            <Icon name="key" />
            Make a passkey
          </button>
        </form>
      )}
    </div>
  );
}
