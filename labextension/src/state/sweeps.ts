/**
 * One notebook's sweeps, and which sweep and trial are shown. The server owns a sweep, so it outlives the
 * page.
 */

import { notebookParams } from '../notebook/content';
import { poll } from '../poll';
import type { Methods, Point, ResumeCheck, SweepRecord, SweepState, Table, Trial } from '../protocol';
import { Katib } from './katib';
import { Remote } from './remote';
import type { RunInputs } from './run-inputs';
import type { SearchSettings } from './search-settings';
import type { Services } from './services';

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
  /** The notebook's sweeps, newest first, with those that other programs started. */
  readonly list: Remote<SweepRecord[]>;

  private readonly states = new Map<string, SweepState>();
  /** By sweep, the request that follows it, and why that fails, if it does. */
  private readonly followed = new Map<string, { request: AbortController; failure?: string }>();
  private chosen: { page?: SweepsPage; sweep?: string; trial?: string } = {};

  constructor(
    private readonly services: Services,
    readonly search: SearchSettings,
    private readonly inputs: RunInputs,
  ) {
    this.katib = new Katib(services, search, inputs, () =>
      this.choose({ page: 'results', trial: undefined }),
    );
    this.list = new Remote(
      () => services.rpc.call('list_sweeps', { path: this.path }),
      () => this.onListChanged(),
    );
    services.panel.disposed.connect(() => this.followAll([]));
  }

  get history(): SweepRecord[] {
    return this.list.value ?? [];
  }

  /** Why a request fails. While there is a reason, the history and the results may be out of date. */
  get failure(): string | null {
    return this.list.failure ?? [...this.followed.values()].find(({ failure }) => failure)?.failure ?? null;
  }

  get path(): string {
    return this.services.panel.context.localPath;
  }

  /** The shown sweep, if it is one of this machine's and has ended. `checkResume` says if it can go on. */
  get resumable(): SweepRecord | null {
    const sweep = this.katib.results ? null : this.results?.sweep;
    return sweep && sweep.status !== 'running' ? sweep : null;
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
    this.onListChanged();
  }

  start(): Promise<void> {
    return this.services.feedback.attempt('sweep', async () => {
      const params = await this.inputs.runParams();
      await this.startWith({ ...params, parameters: this.search.fixed(params.parameters), resume: false });
    });
  }

  /** Ask whether a sweep can go on with the notebook as it is now. */
  async checkResume(sweep_id: string): Promise<ResumeCheck> {
    const params = { ...notebookParams(this.services.panel), parameters: this.inputs.parameters, sweep_id };
    return this.services.rpc.call('check_resume', params);
  }

  /** Resume or extend the shown sweep, with the fixed values and the seed that it had. */
  resume(sweep_id = this.resumable?.id ?? ''): Promise<void> {
    return this.services.feedback.attempt('sweep', async () => {
      const params = await this.inputs.runParams();
      const { action, reason, parameters, seed } = await this.checkResume(sweep_id);
      if (!action) {
        throw new Error(reason || 'This sweep cannot go on.');
      }
      await this.startWith({ ...params, parameters, seed, resume: sweep_id });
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

  private async startWith(params: Methods['start_sweep']['params']): Promise<void> {
    const state = await this.services.rpc.call('start_sweep', params);
    this.update(state);
    this.show(state.sweep.id);
  }

  private update(state: SweepState): void {
    const { sweep } = state;
    this.states.set(sweep.id, state);
    this.list.set(
      [sweep, ...this.history.filter(({ id }) => id !== sweep.id)].sort(
        (first, second) => Date.parse(second.started) - Date.parse(first.started),
      ),
    );
  }

  /** Follow the sweeps that run, and the shown one unless its results are known as the list has it. */
  private onListChanged(): void {
    const { panel, notifyChanged } = this.services;
    this.chosen.sweep = this.history.find(({ id }) => id === this.chosen.sweep)?.id;
    const isKnown = (sweep: SweepRecord) =>
      JSON.stringify(this.states.get(sweep.id)?.sweep) === JSON.stringify(sweep);
    const wanted = this.history.filter(
      sweep => sweep.status === 'running' || (sweep.id === this.shownId && !isKnown(sweep)),
    );
    this.followAll(panel.isDisposed ? [] : wanted.map(({ id }) => id));
    notifyChanged();
  }

  /** Follow these sweeps and no others. This is long polling: the server replies when a sweep has changed. */
  private followAll(ids: string[]): void {
    for (const [id, { request }] of this.followed) {
      if (!ids.includes(id)) {
        request.abort();
        this.followed.delete(id);
      }
    }
    for (const sweep_id of ids.filter(id => !this.followed.has(id))) {
      const following: { request: AbortController; failure?: string } = { request: new AbortController() };
      const { signal } = following.request;
      this.followed.set(sweep_id, following);
      let revision: string | null = null;
      const watch = async () => {
        const params = { path: this.path, sweep_id, revision: following.failure ? null : revision };
        const state = await this.services.rpc.call('watch_sweep', params, signal);
        revision = state.revision;
        this.update(state); // That stops the following of a sweep that has ended.
        return PAUSE_MS;
      };
      void poll(signal, watch, error => {
        following.failure = error?.message;
        this.services.notifyChanged();
      });
    }
  }
}
