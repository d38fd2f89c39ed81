/** One notebook's sweeps, and which of them and of its trials is on show. The server owns a sweep. */

import type { Point, SweepRecord, SweepState, Table, Trial } from '../protocol';
import { ConnectionLost, messageOf } from '../rpc';
import { Katib } from './katib';
import type { Pipeline } from './pipeline';
import { Search } from './search-settings';

const RETRY_MS = 2000;
/** Each answer is the whole record, and quick trials change it many times a second. */
const PAUSE_MS = 250;

export type SweepsPage = 'search' | 'results' | 'katib';

export interface Results {
  sweep: SweepRecord;
  table: Table;
}

export class Sweeps {
  readonly search: Search;
  readonly katib: Katib;
  /** Newest first. */
  history: SweepRecord[] = [];
  /** Why what is on show may be out of date. */
  failure: string | null = null;
  /** Where the sweeps were started. They are still found there after the notebook is renamed. */
  path = '';

  private readonly states = new Map<string, SweepState>();
  private readonly followed = new Set<string>();
  private readonly closed = new AbortController();
  private chosen: { page?: SweepsPage; sweep?: string; trial?: string } = {};

  constructor(private readonly pipeline: Pipeline) {
    this.search = new Search(pipeline);
    this.katib = new Katib(pipeline);
    pipeline.panel.disposed.connect(() => this.closed.abort());
  }

  get page(): SweepsPage {
    return this.chosen.page ?? (this.history.length ? 'results' : 'search');
  }

  get running(): SweepRecord | null {
    return this.history.find(sweep => sweep.status === 'running') ?? null;
  }

  /** The latest, unless the user has picked another, or one of Katib's. */
  get results(): Results | null {
    return this.katib.results ?? this.states.get(this.shownId) ?? null;
  }

  /** The best, unless the user has picked another. */
  get trial(): Trial | null {
    const sweep = this.results?.sweep;
    return sweep?.trials.find(({ name }) => name === (this.chosen.trial ?? sweep.best)) ?? null;
  }

  private get shownId(): string {
    return this.chosen.sweep ?? this.history[0]?.id ?? '';
  }

  choose(choice: Sweeps['chosen']): void {
    Object.assign(this.chosen, choice);
    this.pipeline.announce();
  }

  show(sweepId: string): void {
    this.katib.close();
    this.choose({ page: 'results', sweep: sweepId, trial: undefined });
    void this.follow(sweepId);
  }

  /** Take up the sweeps on disk, whoever started them. */
  async refresh(): Promise<void> {
    const [known, path] = [this.history, this.running ? this.path : this.pipeline.panel.context.localPath];
    try {
      const history = await this.pipeline.rpc.call('list_sweeps', { path });
      if (this.history === known) {
        Object.assign(this, { history, path, failure: null });
        this.chosen.sweep = history.find(({ id }) => id === this.chosen.sweep)?.id;
        const wanted = history.filter(({ id, status }) => status === 'running' || id === this.shownId);
        wanted.forEach(({ id }) => void this.follow(id));
      }
    } catch (error) {
      this.failure = messageOf(error);
    }
    this.pipeline.announce();
  }

  /** An earlier one goes on with the values and the seed that it had. */
  start(earlier?: SweepRecord): Promise<void> {
    const seed = Number(earlier?.spec.settings.random_state);
    return this.pipeline.attempt('sweep', async () => {
      const state = await this.pipeline.rpc.call('start_sweep', {
        ...this.pipeline.runParams(),
        parameters: earlier?.fixed ?? this.search.fixed,
        resume: earlier?.id ?? false,
        seed: Number.isSafeInteger(seed) ? seed : null,
      });
      this.history = state.path === this.path ? this.history : [];
      this.path = state.path;
      this.take(state);
      this.show(state.sweep.id);
    });
  }

  cancel(sweep_id = this.running?.id ?? ''): Promise<void> {
    const { pipeline, path } = this;
    return pipeline.attempt(
      null,
      async () => void (await pipeline.rpc.call('cancel_sweep', { path, sweep_id })),
    );
  }

  async csvOf({ id, engine }: SweepRecord): Promise<string> {
    return engine === 'katib'
      ? (this.katib.results?.csv ?? '')
      : (await this.pipeline.rpc.call('get_trial_table', { path: this.path, sweep_id: id })).csv;
  }

  seriesOf(sweep_id: string, trial: string): Promise<{ points: Point[]; csv: string }> {
    return this.katib.results
      ? this.katib.seriesOf(sweep_id, trial)
      : this.pipeline.rpc.call('get_trial_series', { path: this.path, sweep_id, trial });
  }

  private take(state: SweepState): void {
    const { sweep } = state;
    this.states.set(sweep.id, state);
    this.history = [sweep, ...this.history.filter(({ id }) => id !== sweep.id)].sort(
      (first, second) => Date.parse(second.started) - Date.parse(first.started),
    );
    this.failure = null;
    this.pipeline.announce();
  }

  /** The server holds each request until the sweep has changed. */
  private async follow(sweep_id: string): Promise<void> {
    if (this.followed.has(sweep_id)) {
      return;
    }
    this.followed.add(sweep_id);
    const { signal } = this.closed;
    let revision: string | null = null;
    let goesOn = true;
    while (goesOn && !signal.aborted) {
      try {
        const params = { path: this.path, sweep_id, revision };
        const state: SweepState = await this.pipeline.rpc.call('watch_sweep', params, signal);
        [revision, goesOn] = [state.revision, state.sweep.status === 'running'];
        this.take(state);
      } catch (error) {
        [revision, goesOn, this.failure] = [null, error instanceof ConnectionLost, messageOf(error)];
        this.history = this.history.filter(({ id }) => goesOn || id !== sweep_id);
        this.pipeline.announce();
      }
      if (goesOn) {
        await new Promise(resolve => window.setTimeout(resolve, revision ? PAUSE_MS : RETRY_MS));
      }
    }
    this.followed.delete(sweep_id);
  }
}
