/** One notebook's runs: starting one, following it, and the history. The server owns a run, so it outlives the page. */

import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Methods, RunRecord, RunState } from '../protocol';
import { ConnectionLost, type Rpc } from '../rpc';

const RETRY_MS = 2000;
const MAX_REFUSALS = 2;
const MAX_RUNS = 30;

export class Runner {
  /** Newest first. */
  history: RunRecord[] = [];
  /** Where the runs were started. They are still found there after the notebook is renamed. */
  path = '';
  disconnected = false;

  /** Stands for the last opening of a trial's run, which is not in the history. */
  visiting: AbortController | null = null;

  private visited: RunRecord | null = null;
  private visitedPath = '';
  private shownId: string | null = null;
  private following = new AbortController();

  constructor(
    private readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** The run on show: the latest, unless the user has picked another. */
  get run(): RunRecord | null {
    return this.visited ?? this.history.find(run => run.id === this.shownId) ?? this.history[0] ?? null;
  }

  /** Where the run on show was started. */
  get shownPath(): string {
    return this.visited ? this.visitedPath : this.path;
  }

  get running(): boolean {
    return this.history[0]?.status === 'running';
  }

  show(runId: string | null): void {
    this.leave();
    this.shownId = runId;
    this.onChange();
  }

  /** Show a trial's run, and follow it if it is under way. */
  async visit(path: string, run_id: string): Promise<void> {
    let state = await this.rpc.call('watch_run', { path, run_id });
    this.leave();
    const { signal } = (this.visiting = new AbortController());
    this.visitedPath = path;
    const follow = async () => {
      while (!signal.aborted) {
        this.visited = state.run;
        this.onChange();
        if (state.run.status !== 'running') {
          return;
        }
        state = await this.rpc.call('watch_run', { path, run_id, revision: state.revision }, signal);
      }
    };
    follow().catch((error: unknown) => signal.aborted || this.onError(error));
  }

  leave(): void {
    this.visiting?.abort();
    this.visiting = this.visited = null;
  }

  async start(params: Methods['start_run']['params']): Promise<void> {
    const state = await this.rpc.call('start_run', params);
    this.leave();
    this.shownId = null;
    const earlier = state.path === this.path ? this.history.filter(run => run.id !== state.run.id) : [];
    this.take(state.path, [state.run, ...earlier].slice(0, MAX_RUNS));
  }

  /** Take up the runs on disk, whoever started them. */
  async refresh(): Promise<void> {
    const path = this.panel.context.localPath;
    const known = this.history;
    const runs = await this.rpc.call('list_runs', { path, limit: MAX_RUNS });
    // A renamed notebook has no runs under its new name.
    if (this.history === known && !this.running && (runs.length > 0 || path === this.path || !known.length)) {
      this.take(path, runs);
    }
  }

  async cancel(): Promise<void> {
    if (this.history[0]) {
      await this.rpc.call('cancel_run', { path: this.path, run_id: this.history[0].id });
    }
  }

  stopFollowing(): void {
    this.following.abort();
  }

  private take(path: string, runs: RunRecord[]): void {
    this.stopFollowing();
    this.following = new AbortController();
    this.path = path;
    this.disconnected = false;
    this.history = runs;
    this.onChange();
    void this.follow(this.following.signal);
  }

  /** The server holds each request until the run has changed. */
  private async follow(signal: AbortSignal): Promise<void> {
    let revision: string | null = null;
    let refusals = 0;
    while (this.history[0]?.status === 'running' && !signal.aborted) {
      try {
        const params = { path: this.path, run_id: this.history[0].id, revision };
        const state: RunState = await this.rpc.call('watch_run', params, signal);
        [revision, refusals] = [state.revision, 0];
        this.history = [state.run, ...this.history.slice(1)];
        this.disconnected = false;
        this.onChange();
      } catch (error) {
        if (signal.aborted) {
          return;
        }
        if (!(error instanceof ConnectionLost) && ++refusals > MAX_REFUSALS) {
          this.disconnected = false;
          this.history = this.history.slice(1);
          return this.onError(error);
        }
        revision = null;
        this.disconnected = true;
        this.onChange();
        await new Promise(resolve => window.setTimeout(resolve, RETRY_MS));
      }
    }
  }
}
