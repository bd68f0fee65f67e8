// The last step before anything is signed or stopped: it says once more what will happen, and takes what that needs.
import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { limits } from '../protocol/limits.js';
import { useAction } from './loading.js';
import { Banner, Icon } from './parts.js';

interface Props {
  title: string;
  /** The words on the sheet's button. */
  action: string;
  /** The sheet's action takes a passkey. */
  signs?: boolean;
  isStop?: boolean;
  onSubmit(form: FormData): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

export function Sheet({ title, action, signs, isStop, onSubmit, onClose, children }: Props): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const { busy, error, run } = useAction();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby="sheet" onClose={onClose} onCancel={(event) => busy && event.preventDefault()}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          run(() => onSubmit(form).then(() => dialog.current?.close()));
        }}
      >
        <h2 id="sheet" tabIndex={-1} autofocus>
          {title}
        </h2>
        {children}
        {error && <Banner tone="bad">{error}</Banner>}
        <div class="buttons">
          <button type="button" disabled={busy} onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={isStop ? 'danger' : 'primary'} aria-busy={busy}>
            {signs && <Icon name="key" />}
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export const Reason = ({ required }: { required?: boolean }): JSX.Element => (
  <label>
    {required ? 'Reason' : 'Reason (optional)'}
    <textarea name="reason" rows={2} required={required} maxLength={limits.reasonChars} />
  </label>
);

export const reasonIn = (form: FormData): string | undefined => String(form.get('reason') ?? '').trim() || undefined;
