/** How far each cell got in the shown run. It is polled while the run goes on, as the record has only steps. */

import { poll } from '../poll';
import type { Rpc } from '../rpc';
import type { CellStatuses } from './run-freshness';
import type { Runs } from './runs';

const POLL_MS = 400;

export class CellProgress {
  /** Null until the server has answered for the shown run. */
  statuses: CellStatuses | null = null;

  private runId: string | undefined;
  private isRunning = false;
  private requests = new AbortController();

  constructor(
    private readonly runs: Runs,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
  ) {}

  /** Ask anew if another run is shown now, or the shown one has just ended. */
  followShownRun(): void {
    const { run } = this.runs;
    const isRunning = run?.status === 'running';
    if (run?.id === this.runId && isRunning === this.isRunning) {
      return;
    }
    this.stop();
    this.statuses = run?.id === this.runId ? this.statuses : null;
    this.runId = run?.id;
    this.isRunning = isRunning;
    if (!run) {
      return;
    }
    this.requests = new AbortController();
    const { signal } = this.requests;
    const load = async () => {
      const params = { path: this.runs.path, run_id: run.id };
      const statuses = await this.rpc.call('get_cell_statuses', params, signal);
      if (!signal.aborted && JSON.stringify(statuses) !== JSON.stringify(this.statuses)) {
        this.statuses = statuses;
        this.onChange();
      }
      return isRunning ? POLL_MS : null;
    };
    // An error is not shown: following the run meets the same one, and reports it.
    void poll(signal, load, () => undefined);
  }

  stop(): void {
    this.requests.abort();
  }
}
