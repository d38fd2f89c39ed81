/** Loading what a component shows. */

import { useEffect, useState } from 'react';

import { poll } from '../poll';
import type { Remote } from '../state/remote';
import { currentPress } from './presses';

/** The usual polling intervals: while something is running, while a cluster is down, and otherwise. */
export const POLL_MS = { active: 3000, down: 5000, idle: 30_000 };

export interface Loaded<Value> {
  /** The last value that `load` gave. Null until the first has come. */
  value: Value | null;
  /** Why the last call failed. While there is a reason, the value may be out of date. */
  failure: string | null;
}

/**
 * Call `load` now, and then every `intervalMs` while the page is visible, unless that is null. A call that
 * fails is tried again, as `poll` says.
 *
 * Make `load` with `useCallback`: another function drops the value and starts afresh, and null loads nothing.
 * Another `intervalMs` or `revision` loads again at once, and keeps the value meanwhile.
 */
export function useLoaded<Value>(
  load: ((signal: AbortSignal) => Promise<Value>) | null,
  intervalMs: number | null = null,
  revision?: unknown,
): Loaded<Value> {
  const [state, setState] = useState<Loaded<Value> & { load: unknown }>({ load, value: null, failure: null });
  useEffect(() => {
    if (!load) {
      return;
    }
    const request = new AbortController();
    const { signal } = request;
    let isFirst = true;
    const loadOnce = async () => {
      if (!isFirst) {
        await untilVisible(signal);
      }
      isFirst = false;
      const value = await load(signal).finally(currentPress);
      if (!signal.aborted) {
        setState({ load, value, failure: null });
      }
      return intervalMs;
    };
    void poll(signal, loadOnce, error => {
      if (error) {
        setState(last => ({ load, value: last.load === load ? last.value : null, failure: error.message }));
      }
    });
    return () => request.abort();
  }, [load, intervalMs, revision]);
  return state.load === load ? state : { value: null, failure: null };
}

/** Keep a remote value loaded, as `useLoaded` does, unless it is null. */
export function useRemote<Value>(remote: Remote<Value> | null, intervalMs: number | null = null): void {
  // A request that another caller made may have failed, and must be tried again too.
  useLoaded(remote?.load ?? null, intervalMs, `${remote?.key()} ${!remote?.failure}`);
}

/** Resolves when the page is visible, and never if `signal` aborts before that. */
function untilVisible(signal: AbortSignal): Promise<unknown> {
  return document.hidden
    ? new Promise(resolve => document.addEventListener('visibilitychange', resolve, { once: true, signal }))
    : Promise.resolve();
}
