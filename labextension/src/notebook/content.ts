/** Reading an open notebook, and finding places in it. */

import type { NotebookPanel } from '@jupyterlab/notebook';

import { placeOf, shownAt } from './includes';

export const SETTINGS_KEY = 'kubeflow_notebook';
export const PATH_KEY = 'notebook_path';

/** The notebook as it stands in the editor. Outputs are left out: they can be huge, and mean nothing to a plan. */
function unsavedContent(panel: NotebookPanel): Record<string, unknown> {
  const model = panel.context.model;
  const cells = Array.from(model.cells, cell => ({
    id: cell.id,
    cell_type: cell.type,
    metadata: cell.metadata,
    source: cell.sharedModel.getSource(),
    ...(cell.type === 'code' && { outputs: [], execution_count: null }),
  }));
  // 4.5 whatever the file says, as that is the first format with cell ids.
  return { nbformat: 4, nbformat_minor: 5, metadata: model.metadata, cells };
}

export function notebookParams(panel: NotebookPanel): { path: string; notebook: Record<string, unknown> } {
  return { path: panel.context.localPath, notebook: unsavedContent(panel) };
}

/** All that a pipeline is made from. Running a cell, or a kernel's start, changes other metadata. */
export function pipelineText({ context: { model } }: NotebookPanel): string {
  const cells = Array.from(model.cells, cell => [
    cell.id,
    cell.type,
    cell.getMetadata('tags') as unknown,
    cell.getMetadata(PATH_KEY) as unknown,
    cell.sharedModel.getSource(),
  ]);
  return JSON.stringify([cells, model.getMetadata(SETTINGS_KEY)]);
}

/** For an answer that holds only for the notebook that was asked about. */
export async function unedited<Answer>(
  panel: NotebookPanel,
  ask: (params: ReturnType<typeof notebookParams>) => Promise<Answer>,
): Promise<Answer> {
  const before = pipelineText(panel);
  const answer = await ask(notebookParams(panel));
  if (pipelineText(panel) !== before) {
    throw new Error('The notebook was edited meanwhile, so the answer no longer holds. Try again.');
  }
  return answer;
}

/** A first guess, made without the server, at whether the notebook is meant as a pipeline. */
export function hasStepTags(panel: NotebookPanel): boolean {
  return Array.from(panel.context.model.cells).some(cell =>
    [cell.getMetadata('tags') as unknown]
      .flat()
      .some(tag => /^\s*(step|block|notebook)\s*:\s*\S/i.test(String(tag))),
  );
}

function indexOfCell(panel: NotebookPanel, cellId: string): number {
  const id = shownAt(panel, cellId);
  return panel.content.widgets.findIndex(cell => cell.model.id === id);
}

/** "Cell 4, line 2", or null if the cell is no longer there. */
export function describePlace(panel: NotebookPanel, cellId: string, line: number | null): string | null {
  const index = indexOfCell(panel, cellId);
  const place = placeOf(panel, cellId);
  const cell = place ? `${place.notebook}, cell ${place.number}` : `Cell ${index + 1}`;
  return index < 0 ? null : `${cell}${line === null ? '' : `, line ${line}`}`;
}

/** Scroll to a cell; with a line, put the cursor there too. */
export async function reveal(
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
  if (line !== null && !placeOf(panel, cellId)) {
    await cell.ready;
    const lastLine = cell.editor?.lineCount ?? 1;
    cell.editor?.setCursorPosition({ line: Math.min(line, lastLine) - 1, column: 0 });
    cell.editor?.focus();
  }
}
