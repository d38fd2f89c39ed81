/**
 * The `kale-ext:` commands. All that the sidebar can do is a command, for the palette, the toolbar, menus and
 * shortcuts.
 */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { LabIcon } from '@jupyterlab/ui-components';

import { loadIntoKernel } from './load-into-kernel';
import { visibleCellId } from './notebook/includes';
import type { PipelineTracker } from './pipeline-tracker';
import { restoreKernel } from './restore-kernel';
import type { Pipeline } from './state/pipeline';
import { commitTyping } from './ui/fields';
import { kaleIcon, runPipelineIcon } from './ui/icons';
import type { MainArea } from './widgets/main-area';

interface Arguments {
  step?: string;
  clicked?: boolean;
  cron?: string;
  every?: string;
}

/** A command that acts on the current notebook's pipeline. */
interface Command {
  label: string;
  icon?: LabIcon;
  isEnabled?: (pipeline: Pipeline, args: Arguments) => boolean;
  execute: (pipeline: Pipeline, args: Arguments) => unknown;
  /** Whether the command leaves the sidebar closed, as it has nothing to show there. */
  skipsSidebar?: boolean;
  /** Whether its result is shown on the sweeps page rather than beside the graph. */
  isAboutSweeps?: boolean;
}

export function addCommands(
  app: JupyterFrontEnd,
  palette: ICommandPalette | null,
  pipelines: PipelineTracker,
  mainArea: MainArea,
  showSidebar: () => void,
): void {
  // A context menu is for the cell under the pointer, which need not be the active one.
  const cellOf = ({ panel: { content } }: Pipeline, { clicked }: Arguments) => {
    const node = clicked && app.contextMenuHitTest(found => found.classList.contains('jp-Cell'));
    return (content.widgets.find(cell => cell.node === node) ?? content.activeCell)?.model;
  };
  const stepOf = (pipeline: Pipeline, args: Arguments) => pipeline.stepAt(cellOf(pipeline, args)?.id);
  const canSweep = (pipeline: Pipeline) => pipeline.can('sweep') && !pipeline.sweeps.running;
  const commands: Record<string, Command> = {
    run: {
      label: 'Run Pipeline',
      icon: runPipelineIcon,
      isEnabled: pipeline => pipeline.can('run'),
      execute: pipeline => pipeline.run(),
    },
    'run-up-to': {
      label: 'Run Pipeline up to Here',
      isEnabled: (pipeline, args) => pipeline.can('run') && !!stepOf(pipeline, args),
      execute: (pipeline, args) => pipeline.run(stepOf(pipeline, args)?.name),
    },
    'dry-run': {
      label: 'Show What Would Run',
      isEnabled: pipeline => pipeline.can('preview'),
      execute: pipeline => pipeline.preview(),
    },
    cancel: {
      label: 'Cancel Pipeline Run',
      isEnabled: pipeline => pipeline.can('cancel'),
      execute: pipeline => pipeline.cancel(),
    },
    verify: {
      label: 'Verify Pipeline against Run All',
      isEnabled: pipeline => pipeline.can('verify'),
      execute: pipeline => pipeline.verify(),
    },
    compile: {
      label: 'Compile Pipeline',
      isEnabled: pipeline => pipeline.can('compile'),
      execute: pipeline => pipeline.compile(result => mainArea.openPackage(result)),
    },
    report: {
      label: "Open Run's Report",
      isEnabled: ({ runs: { run }, feedback }) =>
        !!run && run.status !== 'running' && !feedback.pending.has('report'),
      execute: pipeline => pipeline.report((run, page) => mainArea.openReport(run, page)),
    },
    'show-outputs': {
      label: "Put Run's Outputs under the Cells",
      isEnabled: ({ runs }) => !!runs.run && (!runs.running || runs.run === runs.history[0]),
      execute: ({ runs: { run }, cellOutputs }) => run && cellOutputs.show(run.id),
    },
    upload: {
      label: 'Upload Pipeline to Kubeflow',
      isEnabled: pipeline => pipeline.can('submit'),
      execute: pipeline => pipeline.kubeflow.submit({ run: false }),
    },
    submit: {
      label: 'Run Pipeline on Kubeflow',
      isEnabled: pipeline => pipeline.can('submit'),
      execute: (pipeline, { cron, every }) => pipeline.kubeflow.submit({ cron, every }),
    },
    sweep: {
      label: 'Start Sweep',
      isAboutSweeps: true,
      isEnabled: pipeline => canSweep(pipeline) && pipeline.sweeps.search.spaces.length > 0,
      execute: ({ sweeps }) => sweeps.start(),
    },
    'cancel-sweep': {
      label: 'Cancel Sweep',
      isAboutSweeps: true,
      isEnabled: ({ sweeps }) => !!sweeps.running,
      execute: ({ sweeps }) => sweeps.cancel(),
    },
    'resume-sweep': {
      label: 'Resume Sweep',
      isAboutSweeps: true,
      isEnabled: pipeline => canSweep(pipeline) && !!pipeline.sweeps.resumable,
      execute: ({ sweeps }) => sweeps.resume(),
    },
    'use-best': {
      label: "Use Sweep's Best Parameters",
      isAboutSweeps: true,
      isEnabled: ({ sweeps }) => !!sweeps.results?.sweep.best,
      execute: ({ sweeps: { results }, editor }) => {
        const best = results?.sweep.trials.find(({ name }) => name === results.sweep.best);
        return results && best && editor.applyTrialParameters(results.sweep, best);
      },
    },
    'submit-katib': {
      label: 'Start Sweep in Katib',
      isAboutSweeps: true,
      isEnabled: pipeline => pipeline.can('submit') && pipeline.sweeps.search.spaces.length > 0,
      execute: ({ sweeps }) => sweeps.katib.submit(),
    },
    suggest: { label: 'Suggest Steps', execute: pipeline => pipeline.analysisClient.suggest(true) },
    'edit-tags': {
      label: "Edit Cell's Pipeline Tags",
      skipsSidebar: true,
      isEnabled: (pipeline, args) => cellOf(pipeline, args)?.type === 'code',
      execute: (pipeline, args) => pipelines.editTags(cellOf(pipeline, args)?.id ?? ''),
    },
    undo: {
      label: 'Undo Pipeline Change',
      skipsSidebar: true,
      isEnabled: pipeline => pipeline.editor.undoHistory.undoTitle !== null,
      execute: pipeline => pipeline.editor.undo(),
    },
    redo: {
      label: 'Redo Pipeline Change',
      skipsSidebar: true,
      isEnabled: pipeline => pipeline.editor.undoHistory.redoTitle !== null,
      execute: pipeline => pipeline.editor.redo(),
    },
    restore: {
      label: 'Restore Kernel down to Here',
      skipsSidebar: true,
      isEnabled: pipeline => !pipeline.feedback.pending.has('restore'),
      execute: (pipeline, args) => {
        const last = pipeline.analysis?.steps.find(({ name }) => name === args.step)?.cells.at(-1);
        const cell = last ? visibleCellId(pipeline.panel, last) : cellOf(pipeline, args)?.id;
        return pipeline.feedback.attempt('restore', () => restoreKernel(pipeline, cell));
      },
    },
    'load-into-kernel': {
      label: "Load Step's Variables into Kernel",
      isEnabled: pipeline => !!pipeline.runs.run && !!pipeline.selectedStep,
      execute: (pipeline, { step = pipeline.selectedStep?.name ?? '' }) =>
        loadIntoKernel(pipeline, step).catch((error: unknown) => pipeline.feedback.showError(error)),
    },
  };

  app.commands.addCommand('kale-ext:show', {
    label: 'Show Pipeline',
    icon: args => (args.toolbar ? kaleIcon : undefined),
    caption: 'Show the pipeline in the Kale sidebar',
    execute: showSidebar,
  });
  app.commands.addCommand('kale-ext:open-graph', {
    label: 'Open Pipeline Graph',
    execute: () => mainArea.openGraph(),
  });
  app.commands.addCommand('kale-ext:open-sweeps', {
    label: 'Open Sweeps',
    execute: () => mainArea.openSweeps(),
  });
  // JupyterLab's own command saves the current widget, which may be the wide Sweeps page or a report.
  app.commands.addCommand('kale-ext:save', {
    label: "Save Pipeline's Notebook",
    execute: () => {
      commitTyping();
      const panel = pipelines.current?.panel;
      const isCurrent = !panel || panel === app.shell.currentWidget;
      return isCurrent ? app.commands.execute('docmanager:save') : panel.context.save();
    },
  });
  app.commands.addKeyBinding({ command: 'kale-ext:save', keys: ['Accel S'], selector: '.kale-Panel' });
  const { preferences } = pipelines;
  app.commands.addCommand('kale-ext:mark-slow', {
    label: 'Mark Slow Statements',
    isToggled: () => preferences.values.slowMarks,
    execute: () => preferences.set('slowMarks', !preferences.values.slowMarks),
  });
  app.commands.addCommand('kale-ext:cell-outputs', {
    label: 'Put Outputs under the Cells during a Run',
    isToggled: () => preferences.values.cellOutputs,
    execute: () => preferences.set('cellOutputs', !preferences.values.cellOutputs),
  });
  for (const [name, { label, icon, isEnabled, execute, skipsSidebar, isAboutSweeps }] of Object.entries(
    commands,
  )) {
    const enabled = (args: Arguments = {}) =>
      !!pipelines.current && (isEnabled?.(pipelines.current, args) ?? true);
    let wasEnabled = enabled();
    app.commands.addCommand(`kale-ext:${name}`, {
      label,
      caption: label,
      icon: args => (args.toolbar ? icon : undefined),
      // A toolbar button is always enabled, as its notebook may not be the current one. If it cannot run, the
      // sidebar shows why.
      isEnabled: args => !!args.toolbar || enabled(args),
      execute: args => {
        commitTyping();
        const isShownInMainArea = isAboutSweeps ? mainArea.sweepsAreVisible : mainArea.graphIsVisible;
        if (!skipsSidebar && !isShownInMainArea) {
          showSidebar();
        }
        return pipelines.current && enabled(args) ? execute(pipelines.current, args) : undefined;
      },
    });
    pipelines.changed.connect(() => {
      if (enabled() !== wasEnabled) {
        wasEnabled = !wasEnabled;
        app.commands.notifyCommandChanged(`kale-ext:${name}`);
      }
    });
  }
  for (const name of [
    'show',
    'open-graph',
    'open-sweeps',
    'mark-slow',
    'cell-outputs',
    ...Object.keys(commands),
  ]) {
    palette?.addItem({ command: `kale-ext:${name}`, category: 'Kale' });
  }
}
