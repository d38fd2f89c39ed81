/** Naming a cell of an open notebook, and scrolling to it. */

import type { NotebookPanel } from '@jupyterlab/notebook';

import { includedCell, visibleCellId } from './includes';

function indexOfCell(panel: NotebookPanel, cellId: string): number {
  const id = visibleCellId(panel, cellId);
  return panel.content.widgets.findIndex(cell => cell.model.id === id);
}

/** A location for the user, such as "Cell 4, line 2". Null if the cell is no longer there. */
export function describeLocation(panel: NotebookPanel, cellId: string, line: number | null): string | null {
  const index = indexOfCell(panel, cellId);
  const place = includedCell(panel, cellId);
  const cell = place ? `${place.notebook}, cell ${place.number}` : `Cell ${index + 1}`;
  return index < 0 ? null : `${cell}${line === null ? '' : `, line ${line}`}`;
}

/** Scroll to a cell; with a line, put the cursor there too. */
export async function revealCell(
  panel: NotebookPanel,
  cellId: string,
  line: number | null = null,
): Promise<void> {
  const notebook = panel.content;
  const index = indexOfCell(panel, cellId);
  const cell = notebook.widgets[index];
  if (!cell) {
    return;
  }
  notebook.deselectAll();
  notebook.activeCellIndex = index;
  await notebook.scrollToItem(index, 'center');
  if (line !== null && !includedCell(panel, cellId)) {
    await cell.ready;
    const lastLine = cell.editor?.lineCount ?? 1;
    cell.editor?.setCursorPosition({ line: Math.min(line, lastLine) - 1, column: 0 });
    cell.editor?.focus();
  }
}

/** Put the focus in a cell's editor, where its cursor is. Without such a cell, the active cell's gets it. */
export function focusEditor(panel: NotebookPanel, cellId: string | null): void {
  const notebook = panel.content;
  const index = indexOfCell(panel, cellId ?? '');
  if (index >= 0) {
    notebook.deselectAll();
    notebook.activeCellIndex = index;
  }
  const cell = notebook.activeCell;
  const focus = () => (cell?.model.type === 'code' ? cell.editor?.focus() : cell?.node.focus());
  if (cell?.inViewport) {
    focus();
  } else {
    // JupyterLab builds a cell only when it nears the screen.
    void notebook
      .scrollToItem(notebook.activeCellIndex)
      .then(() => cell?.ready)
      .then(focus);
  }
}
