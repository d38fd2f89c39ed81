/** One notebook's runs and schedules on the Kubeflow server, which is polled only while its tab is shown. */

import { PathExt } from '@jupyterlab/coreutils';

import type { ClusterRun, Experiment, Methods, Schedule, ServerState } from '../protocol';
import type { Editor } from './editor';
import { Remote } from './remote';
import type { RunInputs } from './run-inputs';
import type { Services } from './services';

/** When a submitted pipeline runs: once, at an interval, or by a cron expression. */
export type When = 'now' | 'every' | 'cron';
type SubmitOptions = Pick<Methods['submit']['params'], 'run' | 'every' | 'cron'>;

export class Kubeflow {
  readonly server: Remote<ServerState>;
  /** The runs (newest first) and the schedules of the notebook's experiment. */
  readonly lists: Remote<{ runs: ClusterRun[]; schedules: Schedule[] }>;
  readonly experiments: Remote<Experiment[]>;
  /** The submit form's values. They are kept here so that switching tabs does not reset them. */
  readonly form = { when: 'now' as When, every: '1d', cron: '0 3 * * *' };

  private chosenId: string | null = null;

  constructor(
    private readonly services: Services,
    private readonly editor: Editor,
    private readonly inputs: RunInputs,
  ) {
    const { rpc, notifyChanged } = services;
    const key = () => JSON.stringify(this.params);
    const fetchLists = async () => {
      const [runs, schedules] = await Promise.all([
        rpc.call('list_cluster_runs', this.params),
        rpc.call('list_schedules', this.params),
      ]);
      return { runs, schedules };
    };
    this.server = new Remote(() => rpc.call('describe_server', this.params), notifyChanged);
    this.lists = new Remote(fetchLists, notifyChanged, key);
    this.experiments = new Remote(() => rpc.call('list_experiments', this.params), notifyChanged, key);
  }

  /** The run whose details are shown: the newest, unless the user has picked another. */
  get shown(): ClusterRun | null {
    const runs = this.lists.value?.runs ?? [];
    return runs.find(each => each.id === this.chosenId) ?? runs[0] ?? null;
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

  async refresh(): Promise<void> {
    await Promise.all([this.server.refresh(), this.lists.refresh(), this.experiments.refresh()]);
  }

  /** Show a run's details. */
  show(runId: string): void {
    this.chosenId = runId;
    this.services.notifyChanged();
  }

  /** Compile and upload the pipeline, and run or schedule it unless `options.run` is false. */
  async submit(options: SubmitOptions): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt('submit', async () => {
      const result = await rpc.call('submit', {
        ...(await this.inputs.submissionParams()),
        ...(options.run === false && { parameters: {} }),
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
    await this.lists.refresh();
  }

  async changeSchedule(
    schedule_id: string,
    change: Methods['change_schedule']['params']['change'],
  ): Promise<void> {
    const { rpc, feedback } = this.services;
    await feedback.attempt(null, async () => {
      await rpc.call('change_schedule', { ...this.params, schedule_id, change });
    });
    await this.lists.refresh();
  }
}
