/** What the sidebar knows of one open notebook, and what a user can do with it. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { Analyser } from './analyser';
import { unsavedContent } from './notebook';
import type { Package } from './protocol';
import { messageOf, type Rpc } from './rpc';
import { Runner } from './runner';

export class Pipeline {
  readonly changed = new Signal<this, void>(this);
  readonly analyser: Analyser;
  readonly runner: Runner;
  /** The text typed for each parameter. The server gives it the parameter's type. */
  readonly overrides = new Map<string, string>();
  compiled: Package | null = null;
  /** Why the last thing that the user asked for did not happen. */
  refusal: string | null = null;
  pending: 'run' | 'cancel' | 'compile' | null = null;

  constructor(
    readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
  ) {
    const announce = () => this.changed.emit();
    this.analyser = new Analyser(panel, rpc, announce);
    this.runner = new Runner(panel, rpc, announce, error => this.refuse(error));
    panel.disposed.connect(() => {
      this.analyser.stop();
      this.runner.stopFollowing();
      Signal.clearData(this);
    });
  }

  /** Follow edits. Only the notebook on show does, so the others cost nothing. */
  wake(): void {
    this.panel.context.model.contentChanged.connect(this.onEdit, this);
    this.panel.context.pathChanged.connect(this.onEdit, this);
    this.analyser.schedule(0);
    // Whatever keeps the history from loading, the analysis or the next run reports it.
    this.runner.showLatest().catch(() => undefined);
  }

  sleep(): void {
    Signal.disconnectReceiver(this);
    this.analyser.stop();
  }

  get canCompile(): boolean {
    const analysis = this.analyser.analysis;
    const sound = !!analysis?.steps.length && analysis.diagnostics.every(found => found.severity !== 'error');
    return sound && this.pending === null;
  }

  get canRun(): boolean {
    return this.canCompile && !this.runner.running;
  }

  get canCancel(): boolean {
    return this.runner.running && this.pending !== 'cancel';
  }

  run(): Promise<void> {
    // Text typed for a parameter that has since left the notebook would get the run refused.
    const known = new Set(this.analyser.analysis?.parameters.map(parameter => parameter.name));
    const parameters = Object.fromEntries([...this.overrides].filter(([name]) => known.has(name)));
    return this.attempt('run', () => this.runner.start(parameters));
  }

  cancel(): Promise<void> {
    return this.attempt('cancel', () => this.runner.cancel());
  }

  compile(): Promise<void> {
    this.compiled = null;
    return this.attempt('compile', async () => {
      const params = { path: this.panel.context.localPath, notebook: unsavedContent(this.panel) };
      this.compiled = await this.rpc.call('compile', params);
    });
  }

  /** Empty text means the notebook's own value. */
  override(name: string, text: string): void {
    if (text) {
      this.overrides.set(name, text);
    } else {
      this.overrides.delete(name);
    }
    this.changed.emit();
  }

  dismiss(message: 'compiled' | 'refusal'): void {
    this[message] = null;
    this.changed.emit();
  }

  private readonly onEdit = () => this.analyser.schedule();

  private async attempt(action: Pipeline['pending'], work: () => Promise<void>): Promise<void> {
    this.pending = action;
    this.dismiss('refusal');
    try {
      await work();
    } catch (error) {
      this.refusal = messageOf(error);
    }
    this.pending = null;
    this.changed.emit();
  }

  private refuse(error: unknown): void {
    this.refusal = messageOf(error);
    this.changed.emit();
  }
}
