// Reading from the door, with the loading and the failed state that every screen shares.
import type { ComponentChildren, JSX } from 'preact';
import { useCallback, useEffect, useState } from 'preact/hooks';
import { messageOf } from '../protocol/errors.js';
import { Banner, Empty } from './parts.js';
import { prose } from './words.js';

export interface Loaded<Value> {
  value?: Value;
  error?: string;
  reload(): void;
}

export const REFRESH_MS = 10_000;
/** What is slow to read, such as a long run, is read less often. */
const REST_PER_LOAD = 20;
const LONGEST_REST_MS = 60_000;

/** `load` is read once, so a screen that can show another thing takes a `key`. A hidden tab asks for nothing. */
export function useLoaded<Value>(load: () => Promise<Value>, everyMs?: number): Loaded<Value> {
  const [state, setState] = useState<Omit<Loaded<Value>, 'reload'>>({});
  const [round, setRound] = useState(0);
  const reload = useCallback(() => setRound((last) => last + 1), []);
  useEffect(() => {
    const ended = new AbortController();
    const { signal } = ended;
    const again = (): void => {
      if (signal.aborted) return;
      if (document.hidden) document.addEventListener('visibilitychange', again, { once: true, signal });
      else reload();
    };
    const began = performance.now();
    load()
      .then(
        (value) => signal.aborted || setState({ value }),
        (error) => signal.aborted || setState(({ value }) => ({ value, error: messageOf(error) })),
      )
      .then(
        () =>
          everyMs &&
          setTimeout(again, Math.min(Math.max(everyMs, REST_PER_LOAD * (performance.now() - began)), LONGEST_REST_MS)),
      );
    return () => ended.abort();
  }, [round]);
  return { ...state, reload };
}

interface Props<Value> {
  loaded: Loaded<Value>;
  progress?: string;
  children(value: Value): ComponentChildren;
}

export function Await<Value>({ loaded: { value, error, reload }, progress, children }: Props<Value>): JSX.Element {
  if (value !== undefined) {
    return (
      <>
        {error && (
          <Banner tone="warn" title="This may be out of date">
            {prose(error)}
          </Banner>
        )}
        {children(value)}
      </>
    );
  }
  if (error) {
    return (
      <Empty icon="warning" title="This could not be loaded" isAlert>
        <p>{prose(error)}</p>
        <button type="button" onClick={reload}>
          Try again
        </button>
      </Empty>
    );
  }
  return (
    <div class="card skeleton" role="status" aria-busy="true">
      <span class={progress ? 'quiet' : 'unseen'}>{progress ?? 'Loading'}</span>
      <i />
      <i />
      <i />
    </div>
  );
}

/** Something that a person sets off, one at a time. */
export function useAction(): { busy: boolean; error?: string; run(work: () => Promise<unknown>): void } {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  return {
    ...state,
    run(work) {
      if (state.busy) return;
      setState({ busy: true });
      work().then(
        () => setState({ busy: false }),
        (error) => setState({ busy: false, error: prose(messageOf(error)) }),
      );
    },
  };
}
