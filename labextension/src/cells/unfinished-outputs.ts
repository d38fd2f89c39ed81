/**
 * The runs whose outputs are not all under the cells yet. They are kept in the browser, so that the outputs
 * go on after a page reload.
 */

const KEY = 'kale-ext:unfinished-outputs';
const MAX_RUNS = 10;

/** By the id of each such run, its cells that the kernel has executed meanwhile. */
export function unfinishedRuns(): Map<string, string[]> {
  try {
    return new Map(JSON.parse(window.localStorage.getItem(KEY) ?? '[]') as [string, string[]][]);
  } catch {
    return new Map();
  }
}

/** Add or change a run's entry. Null removes it. */
export function setUnfinished(runId: string, executed: string[] | null): void {
  const runs = unfinishedRuns();
  if (executed) {
    runs.set(runId, executed);
  } else {
    runs.delete(runId);
  }
  try {
    window.localStorage.setItem(KEY, JSON.stringify([...runs].slice(-MAX_RUNS)));
  } catch {
    // Without storage, the outputs stop at a reload.
  }
}
