/** Katib's experiments in one namespace. Kubernetes is asked only while they are on show. */

import { notebookParams } from '../notebook/content';
import type { KatibExperiment, KatibSweep, Point } from '../protocol';
import { messageOf } from '../rpc';
import type { Pipeline } from './pipeline';

export class Katib {
  /** Empty for the server's own choice. */
  namespace = '';
  /** Newest first. Null until they have been read. */
  experiments: KatibExperiment[] | null = null;
  /** Of the experiment that the user has opened. */
  results: (KatibSweep & { namespace: string }) | null = null;
  /** Why what is on show may be out of date. */
  failure: string | null = null;

  private listings = 0;
  private openings = 0;

  constructor(private readonly pipeline: Pipeline) {}

  enter(namespace: string): Promise<void> {
    Object.assign(this, { namespace, experiments: null, failure: null });
    this.pipeline.announce();
    return this.list();
  }

  /** Only the answer to the last call counts. */
  async list(): Promise<void> {
    const ticket = ++this.listings;
    const answer = await this.pipeline.rpc
      .call('list_katib_experiments', { namespace: this.namespace || null })
      .then(experiments => ({ experiments, failure: null }), failureOf);
    if (ticket === this.listings) {
      Object.assign(this, answer);
      this.pipeline.announce();
    }
  }

  open({ name, namespace }: KatibExperiment): Promise<void> {
    const ticket = ++this.openings;
    return this.pipeline.attempt(null, async () => {
      const results = await this.read(name, namespace);
      if (ticket === this.openings) {
        Object.assign(this, { results, failure: null });
        this.pipeline.sweeps.choose({ page: 'results', trial: undefined });
      }
    });
  }

  async reread(): Promise<void> {
    const known = this.results;
    if (known) {
      const answer = await this.read(known.sweep.id, known.namespace).then(
        results => ({ results, failure: null }),
        failureOf,
      );
      if (known === this.results) {
        Object.assign(this, answer);
        this.pipeline.announce();
      }
    }
  }

  close(): void {
    this.openings++;
    this.results = null;
  }

  async submit(): Promise<void> {
    const { pipeline } = this;
    await pipeline.attempt('submit', async () => {
      const { experiment, notices, ...sent } = await pipeline.rpc.call('submit_katib', {
        ...notebookParams(pipeline.panel),
        namespace: this.namespace || null,
        parameters: pipeline.sweeps.search.fixed,
      });
      const remarks = [`Katib has the experiment ${experiment.name}.`, ...notices];
      pipeline.message = { kind: 'submitted', result: sent.pipeline, remarks };
    });
    await this.list();
  }

  async stop(experiment: string, namespace: string): Promise<void> {
    await this.pipeline.attempt(null, async () => {
      if (await this.pipeline.rpc.call('stop_katib_experiment', { experiment, namespace })) {
        this.pipeline.message = { kind: 'note', text: `${experiment} starts no more trials.` };
      }
    });
    await Promise.all([this.list(), this.reread()]);
  }

  async remove({ name, namespace }: KatibExperiment): Promise<void> {
    await this.pipeline.attempt(null, async () => {
      await this.pipeline.rpc.call('delete_katib_experiment', { experiment: name, namespace });
      if (this.results?.sweep.id === name && this.results.namespace === namespace) {
        this.close();
      }
    });
    await this.list();
  }

  async seriesOf(experiment: string, trial: string): Promise<{ points: Point[]; csv: string }> {
    const params = { namespace: this.results?.namespace, experiment, trial };
    const { table, csv } = await this.pipeline.rpc.call('get_katib_series', params);
    const points = table.rows.map(([name, time, value]) => ({
      name: String(name),
      time: Date.parse(String(time)) / 1000,
      value: typeof value === 'number' ? value : null,
    }));
    return { points, csv };
  }

  private async read(experiment: string, namespace: string): Promise<Katib['results']> {
    return { ...(await this.pipeline.rpc.call('get_katib_sweep', { experiment, namespace })), namespace };
  }
}

function failureOf(error: unknown): { failure: string } {
  return { failure: messageOf(error) };
}
