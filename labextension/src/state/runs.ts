/**
 * One notebook's runs: starting one, following it, and the history. The server owns a run, so it outlives
 * the page.
 */

import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Methods, RunRecord, RunState } from '../protocol';
import { ConnectionLost, type Rpc } from '../rpc';

const RETRY_MS = 2000;
/** How many error replies in a row are retried while a run is followed. A lost connection always is. */
const MAX_ERRORS = 2;
const MAX_RUNS = 30;

export class Runs {
  /** The notebook's runs, newest first. */
  history: RunRecord[] = [];
  /** The notebook's path when the runs were started. They are still found there after it is renamed. */
  path = '';
  /** Whether the last request for the running run's state failed. */
  disconnected = false;

  /** Set while a trial's run is shown, which is not in the history. Each `showTrialRun` makes a new one. */
  trialWatch: AbortController | null = null;

  private trialRun: RunRecord | null = null;
  private trialPath = '';
  private shownId: string | null = null;
  private following = new AbortController();

  constructor(
    private readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** The shown run: the latest, unless the user has picked another. */
  get run(): RunRecord | null {
    return this.trialRun ?? this.history.find(run => run.id === this.shownId) ?? this.history[0] ?? null;
  }

  /** The notebook's path when the shown run was started. */
  get shownPath(): string {
    return this.trialRun ? this.trialPath : this.path;
  }

  get running(): boolean {
    return this.history[0]?.status === 'running';
  }

  /** Show a run of the history. Null shows the latest. */
  show(runId: string | null): void {
    this.closeTrialRun();
    this.shownId = runId;
    this.onChange();
  }

  /** Show a trial's run, and follow it if it is under way. */
  async showTrialRun(path: string, run_id: string): Promise<void> {
    let state = await this.rpc.call('watch_run', { path, run_id });
    this.closeTrialRun();
    this.trialWatch = new AbortController();
    const { signal } = this.trialWatch;
    this.trialPath = path;
    const follow = async () => {
      while (!signal.aborted) {
        this.trialRun = state.run;
        this.onChange();
        if (state.run.status !== 'running') {
          return;
        }
        state = await this.rpc.call('watch_run', { path, run_id, revision: state.revision }, signal);
      }
    };
    follow().catch((error: unknown) => {
      if (!signal.aborted) {
        this.onError(error);
      }
    });
  }

  closeTrialRun(): void {
    this.trialWatch?.abort();
    this.trialWatch = null;
    this.trialRun = null;
  }

  async start(params: Methods['start_run']['params']): Promise<void> {
    const state = await this.rpc.call('start_run', params);
    this.closeTrialRun();
    this.shownId = null;
    const earlier = state.path === this.path ? this.history.filter(run => run.id !== state.run.id) : [];
    this.setHistory(state.path, [state.run, ...earlier].slice(0, MAX_RUNS));
  }

  /** Load the history from disk, with the runs that other programs started. */
  async refresh(): Promise<void> {
    const path = this.panel.context.localPath;
    const previous = this.history;
    const runs = await this.rpc.call('list_runs', { path, limit: MAX_RUNS });
    // A renamed notebook has no runs under its new name, so it keeps those that it had.
    const wasRenamed = !runs.length && path !== this.path && previous.length > 0;
    if (this.history === previous && !this.running && !wasRenamed) {
      this.setHistory(path, runs);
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

  private setHistory(path: string, runs: RunRecord[]): void {
    this.stopFollowing();
    this.following = new AbortController();
    this.path = path;
    this.disconnected = false;
    this.history = runs;
    this.onChange();
    void this.follow(this.following.signal);
  }

  /**
   * Follow the latest run until it ends. This is long polling: the server replies when the run has changed.
   */
  private async follow(signal: AbortSignal): Promise<void> {
    let revision: string | null = null;
    let errors = 0;
    while (this.history[0]?.status === 'running' && !signal.aborted) {
      try {
        const params = { path: this.path, run_id: this.history[0].id, revision };
        const state: RunState = await this.rpc.call('watch_run', params, signal);
        revision = state.revision;
        errors = 0;
        this.history = [state.run, ...this.history.slice(1)];
        this.disconnected = false;
        this.onChange();
      } catch (error) {
        if (signal.aborted) {
          return;
        }
        if (!(error instanceof ConnectionLost)) {
          errors += 1;
        }
        if (errors > MAX_ERRORS) {
          this.disconnected = false;
          this.history = this.history.slice(1);
          this.onError(error);
          return;
        }
        revision = null;
        this.disconnected = true;
        this.onChange();
        await new Promise(resolve => window.setTimeout(resolve, RETRY_MS));
      }
    }
  }
}
