/** Katib's experiments in one namespace. Kubernetes is polled only while they are shown. */

import type { KatibExperiment, KatibSweep, Point } from '../protocol';
import { Remote } from './remote';
import type { RunInputs } from './run-inputs';
import type { SearchSettings } from './search-settings';
import type { Services } from './services';

type KatibResults = KatibSweep & { namespace: string };

export class Katib {
  /** The namespace that the user typed. If it is empty, the server chooses one. */
  namespace = '';
  /** The namespace's experiments, newest first. */
  readonly experiments: Remote<KatibExperiment[]>;
  /** The results of the experiment that the user has opened. */
  opened: Remote<KatibResults> | null = null;

  /** Requests are numbered, so that the reply to an earlier one can be dropped. */
  private lastOpenId = 0;

  constructor(
    private readonly services: Services,
    private readonly search: SearchSettings,
    private readonly inputs: RunInputs,
    /** Called when an experiment has been opened, to bring its results into view. */
    private readonly onOpened: () => void,
  ) {
    this.experiments = new Remote(
      () => services.rpc.call('list_katib_experiments', { namespace: this.namespace || null }),
      services.notifyChanged,
      () => this.namespace,
    );
  }

  get results(): KatibResults | null {
    return this.opened?.value ?? null;
  }

  setNamespace(namespace: string): void {
    this.namespace = namespace;
    this.services.notifyChanged();
  }

  /** Fetch an experiment's results, and show them in place of a local sweep's. */
  open({ name: experiment, namespace }: KatibExperiment): Promise<void> {
    const { rpc, feedback, notifyChanged } = this.services;
    const requestId = ++this.lastOpenId;
    const fetch = async () => ({
      ...(await rpc.call('get_katib_sweep', { experiment, namespace })),
      namespace,
    });
    return feedback.attempt(null, async () => {
      const opened = new Remote(fetch, notifyChanged, () => `${namespace}/${experiment}`);
      await opened.load();
      if (requestId === this.lastOpenId) {
        this.opened = opened;
        this.onOpened();
      }
    });
  }

  /** Forget the open experiment, and one that is still being opened. */
  close(): void {
    this.lastOpenId++;
    this.opened = null;
  }

  /** Upload the pipeline, and create an experiment for the notebook's search. */
  async submit(): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt('submit', async () => {
      const params = await this.inputs.submissionParams();
      const { experiment, notices, pipeline } = await rpc.call('submit_katib', {
        ...params,
        namespace: this.namespace || null,
        parameters: this.search.fixed(params.parameters),
      });
      const remarks = [`Katib has the experiment ${experiment.name}.`, ...notices];
      feedback.show({ kind: 'submitted', result: pipeline, remarks });
    });
    await this.experiments.refresh();
  }

  /** Let an experiment's running trials end, and start no more. */
  async stop(experiment: string, namespace: string): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt(null, async () => {
      if (await rpc.call('stop_katib_experiment', { experiment, namespace })) {
        feedback.show({ kind: 'note', text: `${experiment} starts no more trials.` });
      }
    });
    await Promise.all([this.experiments.refresh(), this.opened?.refresh()]);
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
    await this.experiments.refresh();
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
}
