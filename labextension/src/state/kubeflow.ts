/** One notebook's runs and schedules on the Kubeflow server, which is polled only while its tab is shown. */

import { PathExt } from '@jupyterlab/coreutils';

import { notebookParams } from '../notebook/content';
import type { ClusterRun, Experiment, Methods, Schedule, ServerState } from '../protocol';
import { messageOf } from '../rpc';
import type { Editor } from './editor';
import type { RunInputs } from './run-inputs';
import type { Services } from './services';

/** When a submitted pipeline runs: once, at an interval, or by a cron expression. */
export type When = 'now' | 'every' | 'cron';
type SubmitOptions = Pick<Methods['submit']['params'], 'run' | 'every' | 'cron'>;

export class Kubeflow {
  server: ServerState | null = null;
  experiments: Experiment[] = [];
  /** The runs of the notebook's experiment, newest first. */
  runs: ClusterRun[] = [];
  schedules: Schedule[] = [];
  /** The error of the last refresh. While there is one, the lists may be out of date. */
  failure: string | null = null;
  /** The submit form's values. They are kept here so that switching tabs does not reset them. */
  readonly form = { when: 'now' as When, every: '1d', cron: '0 3 * * *' };

  private chosenId: string | null = null;
  /** The run whose metrics were last fetched. Listed runs have none. */
  private runWithMetrics: ClusterRun | null = null;
  private lastRequestId = 0;
  private lastParamsJson = '';

  constructor(
    private readonly services: Services,
    private readonly editor: Editor,
    private readonly inputs: RunInputs,
  ) {}

  /** The run whose details are shown: the newest, unless the user has picked another. */
  get shown(): ClusterRun | null {
    const run = this.runs.find(each => each.id === this.chosenId) ?? this.runs[0] ?? null;
    const hasMetrics = run?.status === 'SUCCEEDED' && run.id === this.runWithMetrics?.id;
    return hasMetrics ? this.runWithMetrics : run;
  }

  /** The RPC parameters that name the server and the experiment, from the notebook's unsaved settings. */
  get params(): { pipeline_metadata: Record<string, unknown> } {
    const { pipeline_name, kfp_host, experiment_name, experiment, pipeline_root } = this.editor.settings;
    const file = PathExt.basename(this.services.panel.context.localPath, '.ipynb');
    const name = typeof pipeline_name === 'string' && pipeline_name ? pipeline_name : file;
    return {
      pipeline_metadata: { pipeline_name: name, kfp_host, experiment_name, experiment, pipeline_root },
    };
  }

  /**
   * Fetch the runs and schedules, and with `full` also what seldom changes: the server's state and its
   * experiments. A later call makes the replies to this one stale, and they are dropped.
   */
  async refresh(full = true): Promise<void> {
    const { rpc, notifyChanged } = this.services;
    const { params } = this;
    const requestId = ++this.lastRequestId;
    const isLatest = () => requestId === this.lastRequestId;
    const update = (values: Partial<Kubeflow>) => {
      if (isLatest()) {
        Object.assign(this, values);
        notifyChanged();
      }
    };
    const paramsJson = JSON.stringify(params);
    if (paramsJson !== this.lastParamsJson) {
      this.lastParamsJson = paramsJson;
      this.runWithMetrics = null;
      update({ runs: [], schedules: [], failure: null });
    }
    try {
      if (full || !this.server?.host || this.server.problem) {
        const server = await rpc.call('describe_server', params);
        update({ server, failure: null });
        if (!isLatest() || !server.host || server.problem) {
          return;
        }
        update({ experiments: await rpc.call('list_experiments', params) });
      }
      const [runs, schedules] = await Promise.all([
        rpc.call('list_cluster_runs', params),
        rpc.call('list_schedules', params),
      ]);
      update({ runs, schedules, failure: null });
      if (isLatest()) {
        await this.fetchMetrics({ retry: full });
      }
    } catch (error) {
      update({ failure: messageOf(error) });
    }
  }

  /** Show a run's details, and fetch its metrics. */
  show(runId: string): Promise<void> {
    const { feedback, notifyChanged } = this.services;
    this.chosenId = runId;
    notifyChanged();
    return this.fetchMetrics({ retry: false }).catch((error: unknown) => feedback.showError(error));
  }

  /** Compile and upload the pipeline, and run or schedule it unless `options.run` is false. */
  async submit(options: SubmitOptions): Promise<void> {
    const { panel, rpc, feedback } = this.services;
    await feedback.attempt('submit', async () => {
      const result = await rpc.call('submit', {
        ...notebookParams(panel),
        parameters: options.run === false ? {} : this.inputs.parameters,
        ...options,
      });
      this.chosenId = null;
      feedback.show({ kind: 'submitted', result });
    });
    await this.refresh();
  }

  async cancel(run_id: string): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt(null, async () => {
      await rpc.call('cancel_cluster_run', { ...this.params, run_id });
    });
    await this.refresh(false);
  }

  async changeSchedule(
    schedule_id: string,
    change: Methods['change_schedule']['params']['change'],
  ): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt(null, async () => {
      await rpc.call('change_schedule', { ...this.params, schedule_id, change });
    });
    await this.refresh(false);
  }

  /** Fetch the shown run's metrics once. With `retry`, fetch them again if they could not be read before. */
  private async fetchMetrics({ retry }: { retry: boolean }): Promise<void> {
    const run = this.shown;
    if (run?.status === 'SUCCEEDED' && (run !== this.runWithMetrics || (retry && run.metrics_problem))) {
      const fetched = await this.services.rpc.call('get_run', { ...this.params, run_id: run.id });
      if (fetched.id === this.shown?.id) {
        this.runWithMetrics = fetched;
        this.services.notifyChanged();
      }
    }
  }
}
