import { useEffect } from 'react';

/** The usual polling intervals: while something is running, and otherwise. */
export const POLL_MS = { active: 3000, idle: 30_000 };

/**
 * Call `poll` repeatedly while the page is visible, unless `intervalMs` is null. Each call waits for the one
 * before, so that requests to a slow server do not pile up.
 */
export function usePolling(poll: () => Promise<unknown>, intervalMs: number | null): void {
  useEffect(() => {
    let timer: number | undefined;
    let stopped = false;
    const scheduleNext = () => {
      if (!stopped && intervalMs !== null) {
        timer = window.setTimeout(onTimeout, intervalMs);
      }
    };
    const onTimeout = () => {
      if (document.hidden) {
        scheduleNext();
      } else {
        void poll().then(scheduleNext);
      }
    };
    scheduleNext();
    return () => {
      stopped = true;
      window.clearTimeout(timer);
    };
  }, [poll, intervalMs]);
}
