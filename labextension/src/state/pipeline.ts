/** What is known of one open notebook, and what a user can do with it. */

import { Notification } from '@jupyterlab/apputils';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { hasReferences, shownAt } from '../notebook/includes';
import { notebookParams, pipelineText, reveal, unedited } from '../notebook/content';
import type {
  Inspection,
  Methods,
  Package,
  Preview,
  RunRecord,
  Step,
  Submission,
  Verdict,
} from '../protocol';
import { messageOf, type Rpc } from '../rpc';
import { Analyser } from './analysis-client';
import { Cluster } from './kubeflow';
import { Editor } from './editor';
import { Insight } from './run-reports';
import type { Preferences } from './preferences';
import { Runner } from './runs';
import { Standing } from './run-freshness';
import { Sweeps } from './sweeps';

/** Nothing tells of a referenced file that another program has saved. */
const REFERENCES_POLL_MS = 3000;

export type Selection = { step: string } | { source: string; target: string };
type Action = 'run' | 'cancel' | 'compile' | 'submit' | 'verify' | 'preview' | 'sweep' | 'report';

/** The answer to the last thing that the user asked for. */
export type Message =
  | { kind: 'refusal' | 'note'; text: string }
  | { kind: 'edited'; text: string }
  | { kind: 'compiled'; result: Package }
  | { kind: 'submitted'; result: Submission; remarks?: string[] }
  | { kind: 'verdict'; verdict: Verdict }
  | { kind: 'preview'; preview: Preview };

export class Pipeline {
  readonly changed = new Signal<this, void>(this);
  readonly analyser: Analyser;
  readonly runner: Runner;
  readonly insight: Insight;
  readonly editor: Editor;
  readonly sweeps: Sweeps;
  readonly cluster = new Cluster(this);
  /** The text typed for each parameter. The server gives it the parameter's type. */
  readonly overrides = new Map<string, string>();
  readonly pending = new Set<Action>();
  useCache = true;
  sample = false;
  message: Message | null = null;
  selection: Selection | null = null;
  awake = false;
  /** Whether a widget is there to show the message. */
  viewed = false;

  private analysed = '';
  private poll: number | undefined;
  private known: { analysis: Inspection | null; run: RunRecord | null; standing: Standing | null } | null =
    null;

  constructor(
    readonly panel: NotebookPanel,
    readonly rpc: Rpc,
    readonly preferences: Preferences,
  ) {
    this.analyser = new Analyser(panel, rpc, () => this.onAnalysis());
    this.runner = new Runner(
      panel,
      rpc,
      () => this.onRun(),
      error => this.refuse(error),
    );
    this.insight = new Insight(this.runner, rpc, this.announce);
    this.editor = new Editor(this);
    this.sweeps = new Sweeps(this);
    panel.disposed.connect(() => {
      this.analyser.stop();
      window.clearInterval(this.poll);
      this.runner.stopFollowing();
      this.runner.leave();
      Signal.clearData(this);
    });
  }

  readonly announce = (): void => this.changed.emit();

  /** Only a notebook that something shows follows its edits, so the others cost nothing. */
  setAwake(awake: boolean): void {
    if (awake === this.awake) {
      return;
    }
    this.awake = awake;
    if (awake) {
      this.panel.context.model.contentChanged.connect(this.onEdit, this);
      this.panel.context.pathChanged.connect(this.onEdit, this);
      this.panel.content.activeCellChanged.connect(this.followCell, this);
      this.analyser.schedule(0);
      this.poll = window.setInterval(() => {
        if (hasReferences(this.analysis) && !document.hidden) {
          this.analyser.schedule();
        }
      }, REFERENCES_POLL_MS);
      // Whatever keeps the history from loading, the analysis or the next run reports it.
      this.runner.refresh().catch(() => undefined);
    } else {
      Signal.disconnectReceiver(this);
      window.clearInterval(this.poll);
      this.analyser.stop();
    }
    this.announce();
  }

  get analysis(): Inspection | null {
    return this.analyser.analysis;
  }

  get standing(): Standing | null {
    const [analysis, run] = [this.analysis, this.runner.run];
    if (this.known?.analysis !== analysis || this.known.run !== run) {
      this.known = { analysis, run, standing: analysis && new Standing(analysis, run) };
    }
    return this.known.standing;
  }

  get selectedStep(): Step | null {
    const selection = this.selection;
    return (
      this.analysis?.steps.find(step => selection && 'step' in selection && step.name === selection.step) ??
      null
    );
  }

  get activeStep(): Step | null {
    return this.stepAt(this.panel.content.activeCell?.model.id);
  }

  stepAt(cell = ''): Step | null {
    return this.analysis?.steps.find(step => step.cells.includes(cell)) ?? null;
  }

  /** Without a current analysis the server is left to say no. */
  can(action: Action): boolean {
    if (action === 'cancel') {
      return this.runner.running && !this.pending.has(action);
    }
    const sound =
      this.analysis?.diagnostics.every(found => found.severity !== 'error') ?? !this.analyser.failure;
    const runsCode = action === 'run' || action === 'verify';
    const busy = runsCode && (this.runner.running || this.pending.has('run') || this.pending.has('verify'));
    // A suggestion that is not applied is not what would run.
    return (
      (sound || !this.awake) &&
      !busy &&
      !this.pending.has(action) &&
      !(this.analyser.suggesting && this.analysis?.proposal)
    );
  }

  select(selection: Selection | null): void {
    this.selection = selection;
    const step = this.selectedStep;
    if (step?.cells[0] && step !== this.activeStep) {
      void reveal(this.panel, step.cells[0]);
    }
    this.announce();
  }

  run(until?: string): Promise<void> {
    return this.attempt('run', () => this.runner.start({ ...this.runParams(), until, sample: this.sample }));
  }

  preview(): Promise<void> {
    return this.attempt('preview', async () => {
      const preview = await unedited(this.panel, () => this.rpc.call('preview_run', this.runParams()));
      this.message = { kind: 'preview', preview };
    });
  }

  cancel(): Promise<void> {
    return this.attempt('cancel', () => this.runner.cancel());
  }

  verify(): Promise<void> {
    return this.attempt('verify', async () => {
      const [verdict] = await Promise.allSettled([
        unedited(this.panel, params => this.rpc.call('verify', params)),
      ]);
      await this.runner.refresh();
      if (verdict.status === 'rejected') {
        throw verdict.reason;
      }
      this.message = { kind: 'verdict', verdict: verdict.value };
    });
  }

  compile(open: (result: Package) => void): Promise<void> {
    return this.attempt('compile', async () => {
      const result = await this.rpc.call('compile', { ...notebookParams(this.panel), with_package: true });
      this.message = { kind: 'compiled', result };
      open(result);
    });
  }

  report(open: (run: RunRecord, page: string) => void): Promise<void> {
    const { run, shownPath: path } = this.runner;
    return this.attempt('report', async () => {
      if (run) {
        open(run, await this.rpc.call('get_report_page', { path, run_id: run.id }));
      }
    });
  }

  /** Null means the notebook's own value. */
  override(name: string, text: string | null): void {
    if (text === null) {
      this.overrides.delete(name);
    } else {
      this.overrides.set(name, text);
    }
    this.announce();
  }

  tell(message: Message | null): void {
    this.message = message;
    this.announce();
  }

  refuse(error: unknown): void {
    this.tell({ kind: 'refusal', text: messageOf(error) });
    if (!this.viewed) {
      Notification.error('Kale could not do that. Its sidebar says why.', { autoClose: 6000 });
    }
  }

  /** What the form holds. Text for a parameter that has since left the notebook would get a run refused. */
  get parameters(): Record<string, string> {
    const known = new Set(this.analysis?.parameters.map(parameter => parameter.name));
    return Object.fromEntries([...this.overrides].filter(([name]) => known.has(name)));
  }

  runParams(): Omit<Methods['preview_run']['params'], 'until'> {
    const { engine, scheduler, store } = this.preferences.values;
    return {
      ...notebookParams(this.panel),
      parameters: this.parameters,
      cache: this.useCache,
      engine,
      ...(engine === 'dask' && { scheduler: scheduler || null, store: store || null }),
    };
  }

  private readonly onEdit = () => this.analyser.schedule();

  private readonly followCell = () => {
    // A reference's cell stands for all the steps of its notebook, so the chosen one stays chosen.
    const [chosen, active] = [this.selectedStep, this.panel.content.activeCell?.model.id];
    const step = chosen?.cells.some(cell => shownAt(this.panel, cell) === active) ? chosen : this.activeStep;
    this.selection = step && { step: step.name };
    this.announce();
  };

  private onRun(): void {
    this.insight.follow();
    this.announce();
  }

  private onAnalysis(): void {
    const isOutdated =
      this.analysed !== (this.analysed = pipelineText(this.panel) + JSON.stringify(this.analysis?.sources));
    if (isOutdated && (this.message?.kind === 'preview' || this.message?.kind === 'verdict')) {
      this.message = null;
    }
    // The step may have been renamed, or the cell moved to another.
    if (!this.selection || 'step' in this.selection) {
      return this.followCell();
    }
    this.announce();
  }

  /** What goes wrong is shown as a refusal. */
  async attempt(action: Action | null, work: () => Promise<void> | void): Promise<void> {
    if (action) {
      this.pending.add(action);
    }
    this.tell(null);
    try {
      await work();
    } catch (error) {
      this.refuse(error);
    }
    if (action) {
      this.pending.delete(action);
    }
    this.announce();
  }
}
