/** Tells the user of a run or a sweep that ends while no widget shows it, even if its notebook was closed. */

import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import type { Contents } from '@jupyterlab/services';

import type { PipelineTracker } from './pipeline-tracker';
import { poll } from './poll';
import type { RunRecord, SweepRecord } from './protocol';
import { ConnectionLost, type Rpc } from './rpc';
import type { Pipeline } from './state/pipeline';

/** Not a long poll, as a browser has only a few connections to a server. */
const POLL_MS = 2000;
/** JupyterLab cuts a longer message short, and the outcome must not be cut off. */
const MAX_NAME_LENGTH = 50;

export interface Execution {
  kind: 'run' | 'sweep';
  id: string;
  /** The notebook's path, which is kept up to date. */
  path: string;
}

export class EndNotifications {
  /** The runs and sweeps that were last seen running, by id. */
  private readonly awaited = new Map<string, { execution: Execution; request: AbortController }>();
  /** Those that have been told of, by the id of the notification. */
  private readonly told = new Map<string, Execution>();

  constructor(
    private readonly pipelines: PipelineTracker,
    private readonly rpc: Rpc,
    contents: Contents.IManager,
    private readonly reveal: (execution: Execution) => Promise<void>,
  ) {
    const observe = (pipeline: Pipeline) => pipeline.changed.connect(() => this.onChanged(pipeline));
    pipelines.added.connect((_, pipeline) => observe(pipeline));
    if (pipelines.current) {
      observe(pipelines.current);
    }
    contents.fileChanged.connect((_, { type, oldValue, newValue }) => {
      if (type === 'rename' && oldValue?.path && newValue?.path) {
        this.onRenamed(contents.localPath(oldValue.path), contents.localPath(newValue.path));
      }
    });
  }

  private onChanged(pipeline: Pipeline): void {
    const kinds = [['run', pipeline.runs.history] as const, ['sweep', pipeline.sweeps.history] as const];
    for (const [kind, records] of kinds) {
      for (const record of records) {
        if (record.status !== 'running') {
          this.onEnded(record);
        } else if (!this.awaited.has(record.id)) {
          this.awaitEnd({ kind, id: record.id, path: pipeline.runs.path }, pipeline);
        }
      }
    }
  }

  /** The pipeline follows the execution. The server is asked here only once the pipeline no longer does. */
  private awaitEnd(execution: Execution, pipeline: Pipeline): void {
    const { kind, id } = execution;
    const request = new AbortController();
    this.awaited.set(id, { execution, request });
    const check = async () => {
      if (pipeline.panel.isDisposed || !lists(pipeline, id)) {
        const { path } = execution;
        const record =
          kind === 'run'
            ? (await this.rpc.call('watch_run', { path, run_id: id }, request.signal)).run
            : (await this.rpc.call('watch_sweep', { path, sweep_id: id }, request.signal)).sweep;
        if (record.status !== 'running') {
          this.onEnded(record);
        }
      }
      return POLL_MS;
    };
    void poll(request.signal, check, error => {
      if (error && !(error instanceof ConnectionLost)) {
        this.forget(id);
      }
    });
  }

  private forget(id: string): void {
    this.awaited.get(id)?.request.abort();
    this.awaited.delete(id);
  }

  private onEnded(record: RunRecord | SweepRecord): void {
    const execution = this.awaited.get(record.id)?.execution;
    if (!execution) {
      return;
    }
    this.forget(record.id);
    const { current } = this.pipelines;
    if (!document.hidden && current?.feedback.isVisible && lists(current, record.id)) {
      return;
    }
    // A notification stays until it is dismissed, so each notebook keeps only its latest.
    for (const [notification, { path, kind }] of this.told) {
      if (path === execution.path && kind === execution.kind) {
        Notification.dismiss(notification);
        this.told.delete(notification);
      }
    }
    const type = record.status === 'succeeded' ? 'success' : record.status === 'failed' ? 'error' : 'info';
    const notification = Notification.emit(messageFor(execution, record), type, {
      autoClose: false,
      actions: [{ label: 'Show', callback: () => void this.reveal(execution) }],
    });
    this.told.set(notification, execution);
  }

  private onRenamed(from: string, to: string): void {
    const awaited = [...this.awaited.values()].map(({ execution }) => execution);
    for (const execution of [...awaited, ...this.told.values()]) {
      if (execution.path === from || execution.path.startsWith(`${from}/`)) {
        execution.path = to + execution.path.slice(from.length);
      }
    }
  }
}

function lists({ runs, sweeps }: Pipeline, id: string): boolean {
  return [...runs.history, ...sweeps.history].some(record => record.id === id);
}

function messageFor({ kind, path }: Execution, record: RunRecord | SweepRecord): string {
  const short = (name: string) =>
    name.length > MAX_NAME_LENGTH ? `${name.slice(0, MAX_NAME_LENGTH - 1)}…` : name;
  const name = 'name' in record && record.name ? ` "${short(record.name)}"` : '';
  const outcome = record.status === 'cancelled' ? 'was cancelled' : record.status;
  return `The ${kind}${name} of ${short(PathExt.basename(path))} ${outcome}.`;
}
