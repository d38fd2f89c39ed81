/** Marks the slow statements of the run on show in their cells' editors. */

import { StateEffect, StateField } from '@codemirror/state';
import { Decoration, EditorView } from '@codemirror/view';
import type { Cell } from '@jupyterlab/cells';
import { CodeMirrorEditor } from '@jupyterlab/codemirror';

import type { Report, Statement } from '../protocol';
import type { Pipeline } from '../state/pipeline';
import { duration } from '../ui/status';
import { oncePerFrame } from './once-per-frame';

const LEAST_SECONDS = 0.1;
const LEAST_WEIGHT = 0.05;

interface Timed {
  /** The cell's text when it ran. The marks show only while it is the same. */
  source: string;
  statements: Statement[];
  cached: boolean;
}

const setTimed = StateEffect.define<Timed | null>();

const timedField = StateField.define<Timed | null>({
  create: () => null,
  update: (timed, { effects }) =>
    effects.reduce((now, each) => (each.is(setTimed) ? each.value : now), timed),
  provide: field =>
    EditorView.decorations.compute([field, 'doc'], state => {
      const [timed, { doc }] = [state.field(field), state];
      if (timed?.source.length !== doc.length || timed.source !== doc.toString()) {
        return Decoration.none;
      }
      const marks = Array.from({ length: doc.lines }, (_, index) =>
        markOf(timed, index + 1)?.range(doc.line(index + 1).from),
      );
      return Decoration.set(marks.filter(mark => !!mark));
    }),
});

function markOf({ statements, cached }: Timed, line: number): Decoration | undefined {
  const covering = statements.filter(each => each.line <= line && line <= each.end_line);
  if (!covering.length) {
    return undefined;
  }
  const weight = Math.max(...covering.map(each => each.weight));
  const attributes: Record<string, string> = { style: `--kale-weight: ${weight.toFixed(2)}` };
  const seconds = covering.reduce((sum, each) => sum + (each.line === line ? each.seconds : 0), 0);
  if (seconds) {
    const unfinished = covering.some(each => !each.finished) ? ', unfinished' : '';
    attributes['data-kale-time'] = `${duration(seconds)}${unfinished}${cached ? ', cached' : ''}`;
  }
  return Decoration.line({ class: 'kale-SlowLine', attributes });
}

function slowCells(report: Report | null): Map<string, Timed> {
  const cached = new Set(report?.steps.filter(step => step.origin).map(step => step.name));
  const slow = report?.statements.filter(
    each => each.seconds >= LEAST_SECONDS && each.weight >= LEAST_WEIGHT,
  );
  const cells = new Map<string, Timed>();
  for (const { cell, source, step } of report?.cells ?? []) {
    const statements = slow?.filter(each => each.cell === cell) ?? [];
    if (statements.length) {
      cells.set(cell, { source: source.replace(/\r\n?/g, '\n'), statements, cached: cached.has(step) });
    }
  }
  return cells;
}

export class CellTimes {
  private readonly awaited = new WeakSet<Cell>();
  private shown = false;
  private report: Report | null = null;
  private slow = new Map<string, Timed>();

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
    const { insight, panel, standing } = this.pipeline;
    if (this.report !== (this.report = this.shown ? insight.report : null)) {
      this.slow = slowCells(this.report);
    }
    const wanted = new Map([...this.slow].map(([id, timed]) => [standing?.cellNow(id) ?? id, timed]));
    for (const cell of panel.content.widgets) {
      const timed = wanted.get(cell.model.id) ?? null;
      if (cell.editor instanceof CodeMirrorEditor) {
        show(cell.editor, timed);
      } else if (timed && !this.awaited.has(cell)) {
        // JupyterLab builds a cell only when it nears the screen.
        this.awaited.add(cell);
        void cell.ready.then(this.schedule);
      }
    }
  }
}

function show(editor: CodeMirrorEditor, timed: Timed | null): void {
  const before = editor.state.field(timedField, false);
  if ((before ?? null) !== timed) {
    if (before === undefined) {
      editor.injectExtension(timedField);
    }
    editor.editor.dispatch({ effects: setTimed.of(timed) });
  }
}
