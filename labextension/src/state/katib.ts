/** Katib's experiments in one namespace. Kubernetes is polled only while they are shown. */

import { notebookParams } from '../notebook/content';
import type { KatibExperiment, KatibSweep, Point } from '../protocol';
import { messageOf } from '../rpc';
import type { SearchSettings } from './search-settings';
import type { Services } from './services';

export class Katib {
  /** The namespace that the user typed. If it is empty, the server chooses one. */
  namespace = '';
  /** The namespace's experiments, newest first. Null until they have been fetched. */
  experiments: KatibExperiment[] | null = null;
  /** The results of the experiment that the user has opened. */
  results: (KatibSweep & { namespace: string }) | null = null;
  /** The error of the last refresh. While there is one, the list and the results may be out of date. */
  failure: string | null = null;

  // Requests are numbered, so that the reply to an earlier one can be dropped.
  private lastListId = 0;
  private lastOpenId = 0;

  constructor(
    private readonly services: Services,
    private readonly search: SearchSettings,
    /** Called when an experiment has been opened, to bring its results into view. */
    private readonly onOpened: () => void,
  ) {}

  setNamespace(namespace: string): Promise<void> {
    this.namespace = namespace;
    this.experiments = null;
    this.failure = null;
    this.services.notifyChanged();
    return this.refreshList();
  }

  async refreshList(): Promise<void> {
    const requestId = ++this.lastListId;
    const update = await this.services.rpc
      .call('list_katib_experiments', { namespace: this.namespace || null })
      .then(experiments => ({ experiments, failure: null }), failureOf);
    if (requestId === this.lastListId) {
      Object.assign(this, update);
      this.services.notifyChanged();
    }
  }

  /** Fetch an experiment's results, and show them in place of a local sweep's. */
  open({ name, namespace }: KatibExperiment): Promise<void> {
    const requestId = ++this.lastOpenId;
    return this.services.feedback.attempt(null, async () => {
      const results = await this.fetchResults(name, namespace);
      if (requestId === this.lastOpenId) {
        this.results = results;
        this.failure = null;
        this.onOpened();
      }
    });
  }

  /** Fetch the open experiment's results again. */
  async refreshResults(): Promise<void> {
    const previous = this.results;
    if (previous) {
      const update = await this.fetchResults(previous.sweep.id, previous.namespace).then(
        results => ({ results, failure: null }),
        failureOf,
      );
      if (previous === this.results) {
        Object.assign(this, update);
        this.services.notifyChanged();
      }
    }
  }

  /** Forget the open experiment, and one that is still being opened. */
  close(): void {
    this.lastOpenId++;
    this.results = null;
  }

  /** Upload the pipeline, and create an experiment for the notebook's search. */
  async submit(): Promise<void> {
    const { panel, rpc, feedback } = this.services;
    await feedback.attempt('submit', async () => {
      const { experiment, notices, pipeline } = await rpc.call('submit_katib', {
        ...notebookParams(panel),
        namespace: this.namespace || null,
        parameters: this.search.fixed,
      });
      const remarks = [`Katib has the experiment ${experiment.name}.`, ...notices];
      feedback.show({ kind: 'submitted', result: pipeline, remarks });
    });
    await this.refreshList();
  }

  /** Let an experiment's running trials end, and start no more. */
  async stop(experiment: string, namespace: string): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt(null, async () => {
      if (await rpc.call('stop_katib_experiment', { experiment, namespace })) {
        feedback.show({ kind: 'note', text: `${experiment} starts no more trials.` });
      }
    });
    await Promise.all([this.refreshList(), this.refreshResults()]);
  }

  /** Delete an experiment from Kubernetes. */
  async remove({ name, namespace }: KatibExperiment): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt(null, async () => {
      await rpc.call('delete_katib_experiment', { experiment: name, namespace });
      if (this.results?.sweep.id === name && this.results.namespace === namespace) {
        this.close();
      }
    });
    await this.refreshList();
  }

  /** Every point that a trial logged, and its series as CSV. */
  fetchSeries(experiment: string, trial: string): Promise<{ points: Point[]; csv: string }> {
    const params = { namespace: this.results?.namespace, experiment, trial };
    return this.services.rpc.call('get_katib_series', params);
  }

  /** Every point that a trial logged, with its index. */
  fetchPoints(experiment: string, trial: string): Promise<{ csv: string }> {
    const params = { namespace: this.results?.namespace, experiment, trial };
    return this.services.rpc.call('get_katib_points', params);
  }

  private async fetchResults(experiment: string, namespace: string): Promise<Katib['results']> {
    const results = await this.services.rpc.call('get_katib_sweep', { experiment, namespace });
    return { ...results, namespace };
  }
}

function failureOf(error: unknown): { failure: string } {
  return { failure: messageOf(error) };
}
