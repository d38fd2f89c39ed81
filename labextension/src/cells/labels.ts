/** The strip above each code cell: its step, its problems, and the way to its tags. */

import type { Cell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { PanelLayout, Widget } from '@lumino/widgets';

import { coloursOf } from '../ui/step-colours';
import { describePlace, reveal } from '../notebook/content';
import type { CellView, Diagnostic } from '../protocol';
import type { Pipeline } from '../state/pipeline';
import { TagEditor } from './tag-form';
import { describeCell, type Face, drawLabel } from './draw-label';
import { besideNotebook, placeOf, shownAt } from '../notebook/includes';
import { oncePerFrame } from './once-per-frame';

/** Gives the widget that shows a file. */
export type Opener = (path: string) => Promise<unknown>;

interface Label {
  widget: Widget;
  marks: Widget;
  drawn: string;
}

export class CellLabels {
  private readonly labels = new WeakMap<Cell, Label>();
  private readonly awaited = new WeakSet<Cell>();
  private shown = false;
  private editor: TagEditor | null = null;
  private toEdit: string | null = null;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly open: Opener,
  ) {
    pipeline.changed.connect(this.schedule);
    pipeline.panel.content.activeCellChanged.connect((notebook, cell) => {
      // Else a context menu, on closing, would give the focus and so its command to the label's cell.
      const label = document.activeElement?.closest('.kale-CellLabel, .kale-CellMarks, .kale-TagEditor');
      if (cell && label && notebook.node.contains(label) && !cell.node.contains(label)) {
        cell.node.focus({ preventScroll: true });
      }
    });
  }

  setShown(shown: boolean): void {
    if (shown !== this.shown) {
      this.shown = shown;
      this.schedule();
    }
  }

  /** The editor opens as soon as the cell has been analysed. */
  edit(cell: string): void {
    this.toEdit = cell;
    this.schedule();
  }

  private readonly schedule = oncePerFrame(
    () => this.pipeline.panel,
    () => this.draw(),
  );

  private draw(): void {
    const { analysis, panel, standing, selectedStep } = this.pipeline;
    const views = new Map(this.shown ? analysis?.cells.map(view => [view.id, view]) : []);
    const colours = coloursOf(analysis?.steps ?? []);
    const stepOf = new Map(analysis?.steps.flatMap(step => step.cells.map(cell => [cell, step.name])));
    const problems = new Map<string | null, Diagnostic[]>();
    for (const found of analysis?.diagnostics ?? []) {
      const cell = shownAt(panel, found.cell);
      problems.set(cell, [...(problems.get(cell) ?? []), found]);
    }
    const failures = new Map(standing?.failures.map(failure => [shownAt(panel, failure.cell), failure]));

    for (const cell of panel.content.widgets) {
      const id = cell.model.id;
      const view = cell.model.type === 'code' ? views.get(id) : undefined;
      if (!view) {
        this.labels.get(cell)?.widget.dispose();
        this.labels.get(cell)?.marks.dispose();
        this.labels.delete(cell);
      } else if (cell.isPlaceholder()) {
        this.drawWhenReady(cell);
      } else {
        const step = view.role === 'step' ? (stepOf.get(id) ?? view.step ?? '') : '';
        this.drawOne(cell, view, {
          ...describeCell(view),
          colour: colours.get(step) ?? null,
          selected: step === selectedStep?.name || shownAt(panel, selectedStep?.cells[0] ?? null) === id,
          problems: problems.get(id) ?? [],
          failure: failures.get(id) ?? null,
        });
      }
    }
  }

  /** JupyterLab builds a cell only when it nears the screen. */
  private drawWhenReady(cell: Cell): void {
    if (!this.awaited.has(cell)) {
      this.awaited.add(cell);
      void cell.ready.then(this.schedule);
    }
  }

  private async goTo(cell: string, line: number): Promise<void> {
    const { panel } = this.pipeline;
    const place = placeOf(panel, cell);
    if (!place) {
      return reveal(panel, cell, line);
    }
    const other = await this.open(besideNotebook(panel, place.notebook));
    if (other instanceof NotebookPanel) {
      await Promise.all([other.context.ready, other.revealed]);
      // By number: a file without cell ids gets new ones each time that it is opened.
      await reveal(other, other.content.widgets[place.number - 1]?.model.id ?? '', line);
    }
  }

  private drawOne(cell: Cell, view: CellView, face: Face): void {
    const layout = cell.layout as PanelLayout;
    let label = this.labels.get(cell);
    if (!label) {
      this.labels.set(cell, (label = { widget: new Widget(), marks: new Widget(), drawn: '' }));
      keepFromNotebook(label.widget.node);
      keepFromNotebook(label.marks.node);
      layout.insertWidget(0, label.widget);
      const input = layout.widgets.findIndex(widget => widget.hasClass('jp-Cell-inputWrapper'));
      layout.insertWidget(input + 1, label.marks);
    }
    const { pipeline } = this;
    const places = [...face.problems, face.failure].map(found =>
      placeOf(pipeline.panel, found?.cell ?? null),
    );
    if (label.drawn !== (label.drawn = JSON.stringify([face, places]))) {
      drawLabel(label.widget.node, label.marks.node, face, {
        edit: () => (this.editor?.parent === cell ? this.editor.dispose() : this.edit(view.id)),
        goTo: (at, line) => void this.goTo(at ?? view.id, line),
        describe: (at, line) =>
          at && placeOf(pipeline.panel, at) ? describePlace(pipeline.panel, at, line) : null,
        open: path => void this.open(besideNotebook(pipeline.panel, path)),
        fix: fix => void pipeline.editor.fix(fix),
      });
    }
    if (this.toEdit === view.id) {
      this.toEdit = null;
      this.editor?.dispose();
      this.editor = new TagEditor(pipeline, view, () => cell.node.focus({ preventScroll: true }));
      keepFromNotebook(this.editor.node);
      pipeline.panel.content.activeCellIndex = pipeline.panel.content.widgets.indexOf(cell);
      layout.insertWidget(1, this.editor);
    }
  }
}

/** Else the notebook would take keys for its shortcuts, and a press for the start of a selection. */
function keepFromNotebook(node: HTMLElement): void {
  node.dataset.lmSuppressShortcuts = 'true';
  for (const type of ['mousedown', 'dblclick', 'keydown']) {
    node.addEventListener(type, event => event.stopPropagation());
  }
}
