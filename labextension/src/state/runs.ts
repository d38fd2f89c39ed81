/**
 * One notebook's runs: starting one, following it, and the history. The server owns a run, so it outlives
 * the page.
 */

import type { NotebookPanel } from '@jupyterlab/notebook';

import { poll } from '../poll';
import type { Methods, RunRecord, RunState } from '../protocol';
import { ConnectionLost, type Rpc } from '../rpc';

const RETRY_MS = 2000;
/** How many error replies in a row are retried while a run is followed. A lost connection always is. */
const MAX_ERRORS = 2;
const MAX_RUNS = 30;

export class Runs {
  /** The notebook's latest runs and its pinned ones, newest first. */
  history: RunRecord[] = [];
  /** Whether the last request for the running run's state failed. */
  disconnected = false;
  /** Whether the history has been loaded. Until then, an empty one means nothing. */
  isLoaded = false;

  /** Set while a trial's run is shown, which is not in the history. Each `showTrialRun` makes a new one. */
  trialWatch: AbortController | null = null;

  private trialRun: RunRecord | null = null;
  private shownId: string | null = null;
  private following = new AbortController();
  private lastLoad = 0;
  private reloading = new AbortController();
  private loadFailure: string | null = null;
  private trialFailure: string | null = null;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
    private readonly onError: (error: unknown) => void,
  ) {
    // After a rename the runs are the same. After Save As, the panel may have the copy, which has none.
    panel.context.pathChanged.connect(() => {
      if (!panel.isDisposed && this.history.length) {
        this.reload();
      }
    });
  }

  /** The shown run: the latest, unless the user has picked another. */
  get run(): RunRecord | null {
    return this.trialRun ?? this.history.find(run => run.id === this.shownId) ?? this.history[0] ?? null;
  }

  /** The notebook's path. The server finds the runs there, also after a rename. */
  get path(): string {
    return this.panel.context.localPath;
  }

  /** Why the history or the shown trial could not be loaded. The request is tried again meanwhile. */
  get failure(): string | null {
    return this.loadFailure ?? this.trialFailure;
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
  async showTrialRun(run_id: string): Promise<void> {
    let state = await this.rpc.call('watch_run', { path: this.path, run_id });
    this.closeTrialRun();
    this.trialWatch = new AbortController();
    const { signal } = this.trialWatch;
    this.trialRun = state.run;
    this.onChange();
    const watch = async () => {
      const revision = this.trialFailure ? null : state.revision;
      state = await this.rpc.call('watch_run', { path: this.path, run_id, revision }, signal);
      this.trialRun = state.run;
      this.onChange();
      return state.run.status === 'running' ? 0 : null;
    };
    if (state.run.status === 'running') {
      void poll(signal, watch, error => {
        this.trialFailure = error?.message ?? null;
        this.onChange();
      });
    }
  }

  closeTrialRun(): void {
    this.trialWatch?.abort();
    this.trialWatch = null;
    this.trialRun = null;
    this.trialFailure = null;
  }

  async start(params: Methods['start_run']['params']): Promise<void> {
    const state = await this.rpc.call('start_run', params);
    this.closeTrialRun();
    this.shownId = null;
    const runs = [state.run, ...this.history.filter(run => run.id !== state.run.id)];
    this.setHistory(runs.filter((run, index) => index < MAX_RUNS || run.pinned));
  }

  /** Load the history from disk, with the runs that other programs started. */
  async refresh(): Promise<void> {
    if (!this.running) {
      await this.load();
    }
  }

  /** Load the history in the background, trying again until that works. */
  reload(): void {
    this.reloading.abort();
    this.reloading = new AbortController();
    const load = async () => {
      if (!this.panel.isDisposed) {
        await this.load();
      }
      return null;
    };
    void poll(this.reloading.signal, load, error => {
      this.loadFailure = error?.message ?? null;
      this.onChange();
    });
  }

  /** Name, pin or unpin a run. */
  async label(run_id: string, label: { name?: string; pinned?: boolean }): Promise<void> {
    await this.rpc.call('label_run', { path: this.path, run_id, ...label });
    await this.load();
  }

  async remove(run_id: string): Promise<void> {
    await this.rpc.call('delete_run', { path: this.path, run_id });
    await this.load();
  }

  async cancel(): Promise<void> {
    if (this.history[0]) {
      await this.rpc.call('cancel_run', { path: this.path, run_id: this.history[0].id });
    }
  }

  stopFollowing(): void {
    this.following.abort();
  }

  private async load(): Promise<void> {
    const { following, running } = this;
    const request = ++this.lastLoad;
    const runs = await this.rpc.call('list_runs', { path: this.path, limit: MAX_RUNS });
    if (request !== this.lastLoad || this.panel.isDisposed) {
      return;
    }
    // A run that has started or ended meanwhile may be out of date in the list.
    if (following !== this.following || running !== this.running) {
      return this.load();
    }
    this.isLoaded = true;
    this.loadFailure = null;
    this.setHistory(runs);
  }

  private setHistory(runs: RunRecord[]): void {
    this.stopFollowing();
    this.following = new AbortController();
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
        if (state.run.status !== 'running' && this.history.some(run => run.status === 'running')) {
          this.reload(); // It was queued behind that one.
        }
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
