import { useEffect } from 'react';

export const POLL_MS = { active: 3000, idle: 30_000 };

/** Each call waits for the one before, so that requests to a slow server do not pile up. */
export function useRepeated(ask: () => Promise<unknown>, pause: number | null): void {
  useEffect(() => {
    let timer: number | undefined;
    let stopped = false;
    const later = () => {
      const wake = () => (document.hidden ? later() : void ask().then(later));
      timer = stopped || pause === null ? undefined : window.setTimeout(wake, pause);
    };
    later();
    return () => {
      stopped = true;
      window.clearTimeout(timer);
    };
  }, [ask, pause]);
}
