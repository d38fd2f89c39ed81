/**
 * One notebook's sweeps, and which sweep and trial are shown. The server owns a sweep, so it outlives the
 * page.
 */

import type { Point, SweepRecord, SweepState, Table, Trial } from '../protocol';
import { ConnectionLost, messageOf } from '../rpc';
import { Katib } from './katib';
import type { RunInputs } from './run-inputs';
import type { SearchSettings } from './search-settings';
import type { Services } from './services';

const RETRY_MS = 2000;
/**
 * The pause between requests. Each reply is the whole record, and quick trials change it many times a
 * second.
 */
const PAUSE_MS = 250;

export type SweepsPage = 'search' | 'results' | 'katib';

export interface Results {
  sweep: SweepRecord;
  table: Table;
}

export class Sweeps {
  readonly katib: Katib;
  /** The notebook's sweeps, newest first. */
  history: SweepRecord[] = [];
  /** The error of the last request. While there is one, the history and the results may be out of date. */
  failure: string | null = null;
  /** The notebook's path when the sweeps were started. They are still found there after it is renamed. */
  path = '';

  private readonly states = new Map<string, SweepState>();
  private readonly followed = new Set<string>();
  private readonly closed = new AbortController();
  private chosen: { page?: SweepsPage; sweep?: string; trial?: string } = {};

  constructor(
    private readonly services: Services,
    readonly search: SearchSettings,
    private readonly inputs: RunInputs,
  ) {
    this.katib = new Katib(services, search, () => this.choose({ page: 'results', trial: undefined }));
    services.panel.disposed.connect(() => this.closed.abort());
  }

  get page(): SweepsPage {
    return this.chosen.page ?? (this.history.length ? 'results' : 'search');
  }

  get running(): SweepRecord | null {
    return this.history.find(sweep => sweep.status === 'running') ?? null;
  }

  /** The shown sweep's results: the latest's, unless the user has picked another, or one of Katib's. */
  get results(): Results | null {
    return this.katib.results ?? this.states.get(this.shownId) ?? null;
  }

  /** The shown trial: the best, unless the user has picked another. */
  get trial(): Trial | null {
    const sweep = this.results?.sweep;
    return sweep?.trials.find(({ name }) => name === (this.chosen.trial ?? sweep.best)) ?? null;
  }

  private get shownId(): string {
    return this.chosen.sweep ?? this.history[0]?.id ?? '';
  }

  /** Change the shown page, sweep or trial. Undefined goes back to the default. */
  choose(choice: Sweeps['chosen']): void {
    Object.assign(this.chosen, choice);
    this.services.notifyChanged();
  }

  show(sweepId: string): void {
    this.katib.close();
    this.choose({ page: 'results', sweep: sweepId, trial: undefined });
    void this.follow(sweepId);
  }

  /** Load the history from disk, with the sweeps that other programs started. */
  async refresh(): Promise<void> {
    const previous = this.history;
    const path = this.running ? this.path : this.services.panel.context.localPath;
    try {
      const history = await this.services.rpc.call('list_sweeps', { path });
      if (this.history === previous) {
        this.history = history;
        this.path = path;
        this.failure = null;
        this.chosen.sweep = history.find(({ id }) => id === this.chosen.sweep)?.id;
        const toFollow = history.filter(({ id, status }) => status === 'running' || id === this.shownId);
        toFollow.forEach(({ id }) => void this.follow(id));
      }
    } catch (error) {
      this.failure = messageOf(error);
    }
    this.services.notifyChanged();
  }

  /** Start a sweep, or resume `earlier` with the fixed values and the seed that it had. */
  start(earlier?: SweepRecord): Promise<void> {
    const seed = Number(earlier?.spec.settings.random_state);
    return this.services.feedback.attempt('sweep', async () => {
      const state = await this.services.rpc.call('start_sweep', {
        ...(await this.inputs.runParams()),
        parameters: earlier?.fixed ?? this.search.fixed,
        resume: earlier?.id ?? false,
        seed: Number.isSafeInteger(seed) ? seed : null,
      });
      if (state.path !== this.path) {
        this.history = [];
      }
      this.path = state.path;
      this.update(state);
      this.show(state.sweep.id);
    });
  }

  cancel(sweep_id = this.running?.id ?? ''): Promise<void> {
    const { rpc, feedback } = this.services;
    return feedback.attempt(null, async () => {
      await rpc.call('cancel_sweep', { path: this.path, sweep_id });
    });
  }

  /** The shown sweep's trial table as CSV. */
  async fetchCsv(sweep_id: string): Promise<string> {
    const { csv } =
      this.katib.results ?? (await this.services.rpc.call('get_trial_table', { path: this.path, sweep_id }));
    return csv;
  }

  /** The metric values that a trial of the shown sweep logged over time, as points and as CSV. */
  fetchSeries(sweep_id: string, trial: string): Promise<{ points: Point[]; csv: string }> {
    return this.katib.results
      ? this.katib.fetchSeries(sweep_id, trial)
      : this.services.rpc.call('get_trial_series', { path: this.path, sweep_id, trial });
  }

  /** Every point that a trial of the shown sweep logged, with its index. */
  fetchPoints(sweep_id: string, trial: string): Promise<{ csv: string }> {
    return this.katib.results
      ? this.katib.fetchPoints(sweep_id, trial)
      : this.services.rpc.call('get_trial_points', { path: this.path, sweep_id, trial });
  }

  private update(state: SweepState): void {
    const { sweep } = state;
    this.states.set(sweep.id, state);
    this.history = [sweep, ...this.history.filter(({ id }) => id !== sweep.id)].sort(
      (first, second) => Date.parse(second.started) - Date.parse(first.started),
    );
    this.failure = null;
    this.services.notifyChanged();
  }

  /** Follow a sweep until it ends. This is long polling: the server replies when the sweep has changed. */
  private async follow(sweep_id: string): Promise<void> {
    if (this.followed.has(sweep_id)) {
      return;
    }
    this.followed.add(sweep_id);
    const { signal } = this.closed;
    let revision: string | null = null;
    let keepsWatching = true;
    while (keepsWatching && !signal.aborted) {
      try {
        const params = { path: this.path, sweep_id, revision };
        const state: SweepState = await this.services.rpc.call('watch_sweep', params, signal);
        revision = state.revision;
        keepsWatching = state.sweep.status === 'running';
        this.update(state);
      } catch (error) {
        revision = null;
        keepsWatching = error instanceof ConnectionLost;
        this.failure = messageOf(error);
        if (!keepsWatching) {
          this.history = this.history.filter(({ id }) => id !== sweep_id);
        }
        this.services.notifyChanged();
      }
      if (keepsWatching) {
        await new Promise(resolve => window.setTimeout(resolve, revision ? PAUSE_MS : RETRY_MS));
      }
    }
    this.followed.delete(sweep_id);
  }
}
