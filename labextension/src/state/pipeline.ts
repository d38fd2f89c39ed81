/** The root of one open notebook's state. It builds the other classes of this folder and connects them. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { notebookParams, pipelineFingerprint, requestUnlessEdited } from '../notebook/content';
import { hasIncludes, visibleCellId } from '../notebook/includes';
import { revealCell } from '../notebook/navigation';
import type { Edge, Inspection, Package, RunRecord, Step } from '../protocol';
import type { Rpc } from '../rpc';
import { AnalysisClient } from './analysis-client';
import { CellOutputs } from './cell-outputs';
import { CellProgress } from './cell-progress';
import { Editor } from './editor';
import { type Action, Feedback } from './feedback';
import { Kubeflow } from './kubeflow';
import type { Preferences } from './preferences';
import { RunFreshness } from './run-freshness';
import { RunInputs } from './run-inputs';
import { RunReports } from './run-reports';
import { Runs } from './runs';
import { SearchSettings } from './search-settings';
import type { Services } from './services';
import { Sweeps } from './sweeps';

/** Included notebooks are polled, because no event tells when another program has saved one. */
const INCLUDES_POLL_MS = 3000;

/** The selected step, or the two ends of the selected edge. */
export type Selection = { step: string } | { source: string; target: string };

export class Pipeline {
  /** Emitted whenever any of the notebook's state has changed. */
  readonly changed = new Signal<this, void>(this);
  readonly feedback: Feedback;
  readonly analysisClient: AnalysisClient;
  readonly inputs: RunInputs;
  readonly editor: Editor;
  readonly runs: Runs;
  readonly cellOutputs: CellOutputs;
  readonly reports: RunReports;
  readonly kubeflow: Kubeflow;
  readonly sweeps: Sweeps;
  selection: Selection | null = null;
  /** The tab that the sidebar is to bring up. It sets this to null when it has. */
  wantedTab: 'Pipeline' | 'Sweeps' | null = null;
  /** Whether a widget or the cell labels show the pipeline. */
  isWatched = false;

  /** The notebook and its includes as they were at the last analysis. */
  private lastFingerprint = '';
  private includesTimer: number | undefined;
  private readonly cellProgress: CellProgress;
  private cachedFreshness: RunFreshness | null = null;

  constructor(
    readonly panel: NotebookPanel,
    readonly rpc: Rpc,
    readonly preferences: Preferences,
  ) {
    this.feedback = new Feedback(this.notifyChanged);
    const services: Services = { panel, rpc, feedback: this.feedback, notifyChanged: this.notifyChanged };
    this.analysisClient = new AnalysisClient(
      panel,
      rpc,
      () => this.onAnalysisChanged(),
      () => ({ run: this.runs.run, parameters: this.inputs.parameters }),
    );
    this.inputs = new RunInputs(services, this.analysisClient, preferences);
    this.editor = new Editor(services, this.analysisClient, this.inputs);
    this.runs = new Runs(
      panel,
      rpc,
      () => this.onRunChanged(),
      error => this.feedback.showError(error),
    );
    this.cellOutputs = new CellOutputs(services, this.runs, preferences);
    this.reports = new RunReports(this.runs, rpc, this.notifyChanged);
    this.cellProgress = new CellProgress(this.runs, rpc, this.notifyChanged);
    this.kubeflow = new Kubeflow(services, this.editor, this.inputs);
    const search = new SearchSettings(services, this.analysisClient, this.editor, this.inputs);
    this.sweeps = new Sweeps(services, search, this.inputs);
    const onPathChanged = () => void (this.sweeps.history.length && this.sweeps.list.refresh());
    panel.context.pathChanged.connect(onPathChanged);
    panel.disposed.connect(() => {
      panel.context.pathChanged.disconnect(onPathChanged);
      this.analysisClient.stop();
      this.reports.stop();
      window.clearInterval(this.includesTimer);
      this.cellProgress.stop();
      this.runs.stopFollowing();
      this.runs.closeTrialRun();
      Signal.clearData(this);
    });
  }

  /** Start or stop following the notebook's edits. A notebook that nothing shows then costs nothing. */
  setWatched(isWatched: boolean): void {
    if (isWatched === this.isWatched) {
      return;
    }
    this.isWatched = isWatched;
    if (isWatched) {
      this.panel.context.model.contentChanged.connect(this.onEdit, this);
      this.panel.context.pathChanged.connect(this.onEdit, this);
      this.panel.content.activeCellChanged.connect(this.selectActiveStep, this);
      this.analysisClient.schedule(0);
      this.includesTimer = window.setInterval(() => {
        if (hasIncludes(this.analysis) && !document.hidden) {
          this.analysisClient.schedule();
        }
      }, INCLUDES_POLL_MS);
      this.runs.reload();
      if (!this.sweeps.list.value) {
        void this.sweeps.list.refresh(); // A sweep under way is then followed, and its end is told of.
      }
    } else {
      Signal.disconnectReceiver(this);
      window.clearInterval(this.includesTimer);
      this.analysisClient.stop();
    }
    this.notifyChanged();
  }

  get analysis(): Inspection | null {
    return this.analysisClient.analysis;
  }

  /** The shown run, compared with the notebook as it is now. Null without an analysis. */
  get freshness(): RunFreshness | null {
    const { analysis } = this;
    const { run, history } = this.runs;
    const { statuses } = this.cellProgress;
    const last = this.cachedFreshness;
    if (last?.analysis !== analysis || last.run !== run || last.cellStatuses !== statuses) {
      this.cachedFreshness = analysis && new RunFreshness(analysis, run, statuses, run === history[0]);
    }
    return this.cachedFreshness;
  }

  get selectedStep(): Step | null {
    const { selection } = this;
    if (!selection || !('step' in selection)) {
      return null;
    }
    return this.analysis?.steps.find(step => step.name === selection.step) ?? null;
  }

  get selectedEdge(): Edge | null {
    const { selection } = this;
    if (!selection || !('source' in selection)) {
      return null;
    }
    const { source, target } = selection;
    return this.analysis?.edges.find(edge => edge.source === source && edge.target === target) ?? null;
  }

  /** The step of the notebook's active cell. */
  get activeStep(): Step | null {
    return this.stepAt(this.panel.content.activeCell?.model.id);
  }

  /** The step that the cell with this id belongs to. */
  stepAt(cell = ''): Step | null {
    return this.analysis?.steps.find(step => step.cells.includes(cell)) ?? null;
  }

  /** Whether an action is enabled. Without a current analysis it is, and the server may refuse it. */
  can(action: Action): boolean {
    const { pending } = this.feedback;
    if (pending.has(action)) {
      return false;
    }
    if (action === 'cancel') {
      return this.runs.running;
    }
    const hasErrors =
      this.analysis?.diagnostics.some(({ severity }) => severity === 'error') ??
      !!this.analysisClient.failure;
    const runsCode = action === 'run' || action === 'verify';
    const isBusy = runsCode && (this.runs.running || pending.has('run') || pending.has('verify'));
    // A suggestion that is not applied is not what would run.
    const showsSuggestion = this.analysisClient.suggesting && !!this.analysis?.proposal;
    return !(hasErrors && this.isWatched) && !isBusy && !showsSuggestion;
  }

  /** Select a step or an edge, and scroll the notebook to a step's first cell. */
  select(selection: Selection | null): void {
    this.selection = selection;
    const step = this.selectedStep;
    if (step?.cells[0] && step !== this.activeStep) {
      void revealCell(this.panel, step.cells[0]);
    }
    this.notifyChanged();
  }

  /** Have the sidebar show a run or a sweep. */
  reveal(kind: 'run' | 'sweep', id: string): void {
    this.wantedTab = kind === 'run' ? 'Pipeline' : 'Sweeps';
    (kind === 'run' ? this.runs : this.sweeps).show(id);
  }

  /** Start a run of all steps, or of those up to `until`. */
  run(until?: string): Promise<void> {
    return this.feedback.attempt('run', async () => {
      const params = await this.inputs.runParams();
      await this.runs.start({ ...params, until, sample: this.inputs.sample });
      this.inputs.set({ sample: false });
      if (this.runs.run) {
        this.cellOutputs.followOwnRun(this.runs.run.id);
      }
    });
  }

  /** Show which steps would run, and why: a dry run. */
  preview(): Promise<void> {
    return this.feedback.attempt('preview', async () => {
      const preview = await requestUnlessEdited(this.panel, async () =>
        this.rpc.call('preview_run', { ...(await this.inputs.runParams()), sample: this.inputs.sample }),
      );
      this.feedback.show({ kind: 'preview', preview });
    });
  }

  cancel(): Promise<void> {
    return this.feedback.attempt('cancel', () => this.runs.cancel());
  }

  /** Compare the pipeline's results with those of a fresh kernel. */
  verify(): Promise<void> {
    return this.feedback.attempt('verify', async () => {
      const verdict = await requestUnlessEdited(this.panel, params =>
        this.rpc.call('verify', params),
      ).finally(() => this.runs.refresh());
      this.feedback.show({ kind: 'verdict', verdict });
    });
  }

  /** Write the Kubeflow package, and pass it to `open`. */
  compile(open: (result: Package) => void): Promise<void> {
    return this.feedback.attempt('compile', async () => {
      const result = await this.rpc.call('compile', { ...notebookParams(this.panel), with_package: true });
      this.feedback.show({ kind: 'compiled', result });
      open(result);
    });
  }

  /** Fetch the shown run's HTML report, and pass it to `open`. */
  report(open: (run: RunRecord, page: string) => void): Promise<void> {
    const { run, path } = this.runs;
    return this.feedback.attempt('report', async () => {
      if (run) {
        open(run, await this.rpc.call('get_report_page', { path, run_id: run.id }));
      }
    });
  }

  private readonly notifyChanged = (): void => {
    if (this.analysis) {
      this.analysisClient.followComparison();
    }
    this.changed.emit();
  };

  private readonly onEdit = () => this.analysisClient.schedule();

  private readonly selectActiveStep = () => {
    const selected = this.selectedStep;
    const activeCell = this.panel.content.activeCell?.model.id;
    // A `notebook:` cell stands for all the steps that it includes, so the selected one of them stays selected.
    const staysSelected = selected?.cells.some(cell => visibleCellId(this.panel, cell) === activeCell);
    const step = staysSelected ? selected : this.activeStep;
    this.selection = step && { step: step.name };
    this.notifyChanged();
  };

  private onRunChanged(): void {
    this.reports.followShownRun();
    this.cellOutputs.resume();
    this.cellProgress.followShownRun();
    this.notifyChanged();
  }

  private onAnalysisChanged(): void {
    if (this.panel.isDisposed) {
      return; // The reply has come after the notebook was closed.
    }
    this.inputs.typed.checkSoon();
    const fingerprint = pipelineFingerprint(this.panel) + JSON.stringify(this.analysis?.sources);
    const shown = this.feedback.message?.kind;
    if (fingerprint !== this.lastFingerprint && (shown === 'preview' || shown === 'verdict')) {
      this.feedback.message = null;
    }
    this.lastFingerprint = fingerprint;
    if (!this.selection || 'step' in this.selection) {
      // The step may have been renamed, or the cell moved to another.
      this.selectActiveStep();
    } else {
      this.notifyChanged();
    }
  }
}
