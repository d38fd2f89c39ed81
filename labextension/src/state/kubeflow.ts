/** What the Kubeflow server holds for one notebook. It is asked only while its tab is on show. */

import { PathExt } from '@jupyterlab/coreutils';

import { notebookParams } from '../notebook/content';
import type { ClusterRun, Experiment, Methods, Schedule, ServerState } from '../protocol';
import { messageOf } from '../rpc';
import type { Pipeline } from './pipeline';

export type When = 'now' | 'every' | 'cron';
type SubmitOptions = Pick<Methods['submit']['params'], 'run' | 'every' | 'cron'>;

export class Cluster {
  server: ServerState | null = null;
  experiments: Experiment[] = [];
  /** Newest first. */
  runs: ClusterRun[] = [];
  schedules: Schedule[] = [];
  /** Why what is on show may be out of date. */
  failure: string | null = null;
  /** Kept here, so that a look at another tab does not empty the form. */
  readonly form = { when: 'now' as When, every: '1d', cron: '0 3 * * *' };

  private chosenId: string | null = null;
  private withMetrics: ClusterRun | null = null;
  private asked = 0;
  private subject = '';

  constructor(private readonly pipeline: Pipeline) {}

  /** The run whose details are on show: the newest, unless the user has picked another. */
  get shown(): ClusterRun | null {
    const run = this.runs.find(each => each.id === this.chosenId) ?? this.runs[0] ?? null;
    return run && run.id === this.withMetrics?.id && run.status === 'SUCCEEDED' ? this.withMetrics : run;
  }

  /** The settings as they stand in the editor. */
  get params(): { pipeline_metadata: Record<string, unknown> } {
    const { pipeline_name, kfp_host, experiment_name, experiment, pipeline_root } =
      this.pipeline.editor.settings;
    const file = PathExt.basename(this.pipeline.panel.context.localPath, '.ipynb');
    const name = typeof pipeline_name === 'string' && pipeline_name ? pipeline_name : file;
    return {
      pipeline_metadata: { pipeline_name: name, kfp_host, experiment_name, experiment, pipeline_root },
    };
  }

  /** `thoroughly` asks also for what seldom changes. Only the answer to the last call counts. */
  async refresh(thoroughly = true): Promise<void> {
    const [ticket, params, { rpc }] = [++this.asked, this.params, this.pipeline];
    const take = (values: Partial<Cluster>) => {
      if (ticket === this.asked) {
        Object.assign(this, values);
        this.pipeline.announce();
      }
      return ticket === this.asked;
    };
    if (this.subject !== (this.subject = JSON.stringify(params))) {
      this.withMetrics = null;
      take({ runs: [], schedules: [], failure: null });
    }
    try {
      if (thoroughly || !this.server?.host || this.server.problem) {
        const server = await rpc.call('describe_server', params);
        if (!take({ server, failure: null }) || !server.host || server.problem) {
          return;
        }
        take({ experiments: await rpc.call('list_experiments', params) });
      }
      const [runs, schedules] = await Promise.all([
        rpc.call('list_cluster_runs', params),
        rpc.call('list_schedules', params),
      ]);
      if (take({ runs, schedules, failure: null })) {
        await this.readMetrics(thoroughly);
      }
    } catch (error) {
      take({ failure: messageOf(error) });
    }
  }

  show(runId: string): Promise<void> {
    this.chosenId = runId;
    this.pipeline.announce();
    return this.readMetrics(false).catch((error: unknown) => this.pipeline.refuse(error));
  }

  async submit(options: SubmitOptions): Promise<void> {
    const { pipeline } = this;
    await pipeline.attempt('submit', async () => {
      const result = await pipeline.rpc.call('submit', {
        ...notebookParams(pipeline.panel),
        parameters: options.run === false ? {} : pipeline.parameters,
        ...options,
      });
      this.chosenId = null;
      pipeline.message = { kind: 'submitted', result };
    });
    await this.refresh();
  }

  cancel(run_id: string): Promise<void> {
    return this.change(() => this.pipeline.rpc.call('cancel_cluster_run', { ...this.params, run_id }));
  }

  changeSchedule(schedule_id: string, change: Methods['change_schedule']['params']['change']): Promise<void> {
    return this.change(() =>
      this.pipeline.rpc.call('change_schedule', { ...this.params, schedule_id, change }),
    );
  }

  private async change(request: () => Promise<unknown>): Promise<void> {
    await this.pipeline.attempt(null, async () => void (await request()));
    await this.refresh(false);
  }

  private async readMetrics(again: boolean): Promise<void> {
    const run = this.shown;
    if (run?.status === 'SUCCEEDED' && (run !== this.withMetrics || (again && run.metrics_problem))) {
      const read = await this.pipeline.rpc.call('get_run', { ...this.params, run_id: run.id });
      if (read.id === this.shown?.id) {
        this.withMetrics = read;
        this.pipeline.announce();
      }
    }
  }
}
