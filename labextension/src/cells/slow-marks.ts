/** Marks the slow statements of the shown run in their cells' editors. */

import { StateEffect, StateField } from '@codemirror/state';
import { Decoration, EditorView } from '@codemirror/view';
import type { Cell } from '@jupyterlab/cells';
import { CodeMirrorEditor } from '@jupyterlab/codemirror';

import type { Report, Statement } from '../protocol';
import type { Pipeline } from '../state/pipeline';
import { formatDuration } from '../ui/format';
import { oncePerFrame } from './once-per-frame';

// A statement counts as slow if it reaches both of these.
const MIN_SECONDS = 0.1;
const MIN_WEIGHT = 0.05;

/** The slow statements of one cell. */
interface CellTiming {
  /** The cell's text when it ran. The marks show only while it is the same. */
  source: string;
  statements: Statement[];
  cached: boolean;
}

const setTiming = StateEffect.define<CellTiming | null>();

const timingField = StateField.define<CellTiming | null>({
  create: () => null,
  update: (timing, { effects }) =>
    effects.reduce((now, each) => (each.is(setTiming) ? each.value : now), timing),
  provide: field =>
    EditorView.decorations.compute([field, 'doc'], state => {
      const timing = state.field(field);
      const { doc } = state;
      if (timing?.source.length !== doc.length || timing.source !== doc.toString()) {
        return Decoration.none;
      }
      const marks = Array.from({ length: doc.lines }, (_, index) =>
        lineDecoration(timing, index + 1)?.range(doc.line(index + 1).from),
      );
      return Decoration.set(marks.filter(mark => !!mark));
    }),
});

function lineDecoration({ statements, cached }: CellTiming, line: number): Decoration | undefined {
  const covering = statements.filter(each => each.line <= line && line <= each.end_line);
  if (!covering.length) {
    return undefined;
  }
  const weight = Math.max(...covering.map(each => each.weight));
  const attributes: Record<string, string> = { style: `--kale-weight: ${weight.toFixed(2)}` };
  const seconds = covering.reduce((sum, each) => sum + (each.line === line ? each.seconds : 0), 0);
  if (seconds) {
    const unfinished = covering.some(each => !each.finished) ? ', unfinished' : '';
    attributes['data-kale-time'] = `${formatDuration(seconds)}${unfinished}${cached ? ', cached' : ''}`;
  }
  return Decoration.line({ class: 'kale-SlowLine', attributes });
}

/** The timing of each cell that has slow statements, by the id that it had in the run. */
function slowCells(report: Report | null): Map<string, CellTiming> {
  const cached = new Set(report?.steps.filter(step => step.origin).map(step => step.name));
  const slow = report?.statements.filter(each => each.seconds >= MIN_SECONDS && each.weight >= MIN_WEIGHT);
  const cells = new Map<string, CellTiming>();
  for (const { cell, source, step } of report?.cells ?? []) {
    const statements = slow?.filter(each => each.cell === cell) ?? [];
    if (statements.length) {
      cells.set(cell, { source: source.replace(/\r\n?/g, '\n'), statements, cached: cached.has(step) });
    }
  }
  return cells;
}

export class SlowMarks {
  private readonly awaited = new WeakSet<Cell>();
  private shown = false;
  private report: Report | null = null;
  private slow = new Map<string, CellTiming>();

  constructor(private readonly pipeline: Pipeline) {
    pipeline.changed.connect(this.schedule);
  }

  setShown(shown: boolean): void {
    if (shown !== this.shown) {
      this.shown = shown;
      this.schedule();
    }
  }

  private readonly schedule = oncePerFrame(
    () => this.pipeline.panel,
    () => this.draw(),
  );

  private draw(): void {
    const { reports, panel, freshness } = this.pipeline;
    const report = this.shown ? reports.report : null;
    if (report !== this.report) {
      this.report = report;
      this.slow = slowCells(this.report);
    }
    const timings = new Map(
      [...this.slow].map(([id, timing]) => [freshness?.currentCellId(id) ?? id, timing]),
    );
    for (const cell of panel.content.widgets) {
      const timing = timings.get(cell.model.id) ?? null;
      if (cell.editor instanceof CodeMirrorEditor) {
        show(cell.editor, timing);
      } else if (timing && !this.awaited.has(cell)) {
        // JupyterLab builds a cell only when it nears the screen.
        this.awaited.add(cell);
        void cell.ready.then(this.schedule);
      }
    }
  }
}

/** Set or clear an editor's marks. The extension is added only to an editor that gets marks. */
function show(editor: CodeMirrorEditor, timing: CellTiming | null): void {
  const before = editor.state.field(timingField, false);
  if ((before ?? null) !== timing) {
    if (before === undefined) {
      editor.injectExtension(timingField);
    }
    editor.editor.dispatch({ effects: setTiming.of(timing) });
  }
}
