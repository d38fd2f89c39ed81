/** The label above each code cell, which shows its step and problems and opens its tag form. */

import type { Cell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { PanelLayout, Widget } from '@lumino/widgets';

import { includedCell, resolveFromNotebook, visibleCellId } from '../notebook/includes';
import { describeLocation, revealCell } from '../notebook/navigation';
import type { CellSummary, Diagnostic } from '../protocol';
import type { Pipeline } from '../state/pipeline';
import { stepColours } from '../ui/step-colours';
import { describeCell, drawLabel, type LabelContent } from './draw-label';
import { isButtonKey, isFormKey, keepEvents } from './notebook-events';
import { oncePerFrame } from './once-per-frame';
import { TagEditor } from './tag-form';

/** Opens a file in JupyterLab, and resolves to its widget. */
export type OpenFile = (path: string) => Promise<unknown>;

interface Label {
  widget: Widget;
  marks: Widget;
  /** What was last drawn, to skip a drawing that would change nothing. */
  drawnJson: string;
}

export class CellLabels {
  private readonly labels = new WeakMap<Cell, Label>();
  private readonly awaited = new WeakSet<Cell>();
  private shown = false;
  private editor: TagEditor | null = null;
  private cellToEdit: string | null = null;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly open: OpenFile,
  ) {
    pipeline.changed.connect(this.schedule);
    pipeline.panel.content.activeCellChanged.connect((notebook, cell) => {
      // Move the focus out of another cell's label. Otherwise a context menu, on closing, would give the
      // focus, and so its command, to that cell.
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

  /** Open a cell's tag form, as soon as the cell has been analysed. */
  edit(cell: string): void {
    this.cellToEdit = cell;
    this.schedule();
  }

  private readonly schedule = oncePerFrame(
    () => this.pipeline.panel,
    () => this.draw(),
  );

  private draw(): void {
    const { analysis, panel, freshness, selectedStep } = this.pipeline;
    const views = new Map(this.shown ? analysis?.cells.map(view => [view.id, view]) : []);
    const colours = stepColours(analysis?.steps ?? []);
    const stepOf = new Map(analysis?.steps.flatMap(step => step.cells.map(cell => [cell, step.name])));
    const problems = new Map<string | null, Diagnostic[]>();
    for (const problem of analysis?.diagnostics ?? []) {
      const cell = visibleCellId(panel, problem.cell);
      problems.set(cell, [...(problems.get(cell) ?? []), problem]);
    }
    const failures = new Map(
      freshness?.failures.map(failure => [visibleCellId(panel, failure.cell), failure]),
    );
    const seconds = new Map<string | null, number>();
    for (const statement of this.pipeline.reports.report?.statements ?? []) {
      const cell = visibleCellId(panel, freshness?.currentCellId(statement.cell) ?? null);
      seconds.set(cell, (seconds.get(cell) ?? 0) + statement.seconds);
    }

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
          selected:
            step === selectedStep?.name || visibleCellId(panel, selectedStep?.cells[0] ?? null) === id,
          state: freshness?.cell(id) ?? null,
          seconds: seconds.get(id) ?? 0,
          problems: problems.get(id) ?? [],
          failure: failures.get(id) ?? null,
        });
      }
    }
  }

  /** Draw again once a cell is built, which JupyterLab does only when it nears the screen. */
  private drawWhenReady(cell: Cell): void {
    if (!this.awaited.has(cell)) {
      this.awaited.add(cell);
      void cell.ready.then(this.schedule);
    }
  }

  /** Put the cursor on a line of a cell. For an included cell, its notebook is opened first. */
  private async goTo(cell: string, line: number): Promise<void> {
    const { panel } = this.pipeline;
    const place = includedCell(panel, cell);
    if (!place) {
      return revealCell(panel, cell, line);
    }
    const other = await this.open(resolveFromNotebook(panel, place.notebook));
    if (other instanceof NotebookPanel) {
      await Promise.all([other.context.ready, other.revealed]);
      // The cell is found by number, because a file without cell ids gets new ones each time that it is
      // opened.
      await revealCell(other, other.content.widgets[place.number - 1]?.model.id ?? '', line);
    }
  }

  private drawOne(cell: Cell, view: CellSummary, content: LabelContent): void {
    const layout = cell.layout as PanelLayout;
    let label = this.labels.get(cell);
    if (!label) {
      label = { widget: new Widget(), marks: new Widget(), drawnJson: '' };
      this.labels.set(cell, label);
      keepEvents(label.widget.node, isButtonKey);
      keepEvents(label.marks.node, isButtonKey);
      layout.insertWidget(0, label.widget);
      const input = layout.widgets.findIndex(widget => widget.hasClass('jp-Cell-inputWrapper'));
      layout.insertWidget(input + 1, label.marks);
    }
    const { pipeline } = this;
    const places = [...content.problems, content.failure].map(problem =>
      includedCell(pipeline.panel, problem?.cell ?? null),
    );
    const json = JSON.stringify([content, places]);
    if (json !== label.drawnJson) {
      label.drawnJson = json;
      drawLabel(label.widget.node, label.marks.node, content, {
        edit: () => {
          if (this.editor?.parent === cell) {
            this.editor.closeForm();
          } else {
            this.edit(view.id);
          }
        },
        goTo: (at, line) => void this.goTo(at ?? view.id, line),
        describe: (at, line) =>
          at && includedCell(pipeline.panel, at) ? describeLocation(pipeline.panel, at, line) : null,
        open: path => void this.open(resolveFromNotebook(pipeline.panel, path)),
        fix: fix => void pipeline.editor.fix(fix, view.id),
      });
    }
    if (this.cellToEdit === view.id) {
      this.cellToEdit = null;
      this.editor?.dispose();
      this.editor = new TagEditor(pipeline, view, () => cell.node.focus({ preventScroll: true }));
      keepEvents(this.editor.node, isFormKey);
      pipeline.panel.content.activeCellIndex = pipeline.panel.content.widgets.indexOf(cell);
      layout.insertWidget(1, this.editor);
    }
  }
}
