/** Starts one notebook's runs and follows the latest. The server owns a run, so it outlives the page. */

import type { NotebookPanel } from '@jupyterlab/notebook';

import { unsavedContent } from './notebook';
import type { RunRecord, RunState, StepLog } from './protocol';
import { ConnectionLost, type Rpc } from './rpc';

const RETRY_MS = 2000;

export class Runner {
  run: RunRecord | null = null;

  /** Where the run was started. It is still found there after the notebook is renamed. */
  private path = '';
  private following = new AbortController();

  constructor(
    private readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
    private readonly onError: (error: unknown) => void,
  ) {}

  get running(): boolean {
    return this.run?.status === 'running';
  }

  async start(parameters: Record<string, string>): Promise<void> {
    const path = this.panel.context.localPath;
    const state = await this.rpc.call('start_run', {
      path,
      notebook: unsavedContent(this.panel),
      parameters,
    });
    this.show(path, state.run);
  }

  /** Take up the newest run, whoever started it. */
  async showLatest(): Promise<void> {
    const path = this.panel.context.localPath;
    const shown = this.run;
    const [latest] = await this.rpc.call('list_runs', { path, limit: 1 });
    if (latest && this.run === shown && !this.running) {
      this.show(path, latest);
    }
  }

  async cancel(): Promise<void> {
    if (this.run) {
      await this.rpc.call('cancel_run', { path: this.path, run_id: this.run.id });
    }
  }

  readLog(runId: string, step: string, signal: AbortSignal): Promise<StepLog> {
    return this.rpc.call('get_step_log', { path: this.path, run_id: runId, step, limit: 20_000 }, signal);
  }

  stopFollowing(): void {
    this.following.abort();
  }

  private show(path: string, run: RunRecord): void {
    this.stopFollowing();
    this.following = new AbortController();
    this.path = path;
    this.run = run;
    this.onChange();
    void this.follow(run.id, this.following.signal);
  }

  private async follow(runId: string, signal: AbortSignal): Promise<void> {
    let revision: string | null = null;
    while (this.running && !signal.aborted) {
      try {
        const state: RunState = await this.rpc.call(
          'watch_run',
          { path: this.path, run_id: runId, revision },
          signal,
        );
        revision = state.revision;
        this.run = state.run;
        this.onChange();
      } catch (error) {
        if (signal.aborted) {
          return;
        }
        if (!(error instanceof ConnectionLost)) {
          this.run = null;
          return this.onError(error);
        }
        await new Promise(resolve => window.setTimeout(resolve, RETRY_MS));
      }
    }
  }
}
