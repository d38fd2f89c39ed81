/** The one way in which the sidebar repeats a request, and tries it again after an error. */

import { ConnectionLost } from './rpc';

const RETRY_MS = 2000;
const MAX_RETRY_MS = 30_000;

/**
 * Call `load` until it returns null or `signal` aborts. Otherwise it returns the milliseconds until its next
 * call. Each call waits for the one before, so that requests to a slow server do not pile up.
 *
 * If `load` throws, `onFailure` gets the error, and `load` is tried again: soon if the Jupyter server gave no
 * reply, and less and less often if it refused. When `load` works again, `onFailure` gets null.
 */
export async function poll(
  signal: AbortSignal,
  load: () => Promise<number | null>,
  onFailure: (error: Error | null) => void,
): Promise<void> {
  let failures = 0;
  const isStopped = () => signal.aborted;
  while (!isStopped()) {
    let delay: number | null;
    try {
      delay = await load();
      if (failures && !isStopped()) {
        onFailure(null);
      }
      failures = 0;
    } catch (error) {
      if (isStopped()) {
        return;
      }
      onFailure(error instanceof Error ? error : new Error(String(error)));
      delay = error instanceof ConnectionLost ? RETRY_MS : Math.min(RETRY_MS * 2 ** failures, MAX_RETRY_MS);
      failures += 1;
    }
    if (delay === null) {
      return;
    }
    if (delay > 0) {
      await new Promise(resolve => window.setTimeout(resolve, delay));
    }
  }
}
