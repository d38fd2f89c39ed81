/** Reading an open notebook, with its unsaved edits, for requests to the server. */

import type { NotebookPanel } from '@jupyterlab/notebook';

/** The key of the pipeline's settings in the notebook's metadata. */
export const SETTINGS_KEY = 'kubeflow_notebook';
/** The key of the included notebook's path in the metadata of a `notebook:` cell. */
export const PATH_KEY = 'notebook_path';

/**
 * The notebook's JSON as it is in the editor. Outputs are left out: they can be huge, and mean nothing to a
 * plan.
 */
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

/** The RPC parameters that give the server this notebook. */
export function notebookParams(panel: NotebookPanel): { path: string; notebook: Record<string, unknown> } {
  return { path: panel.context.localPath, notebook: unsavedContent(panel) };
}

/**
 * A text that changes when the pipeline may have. It leaves out the metadata that running a cell or starting
 * a kernel changes.
 */
export function pipelineFingerprint({ context: { model } }: NotebookPanel): string {
  const cells = Array.from(model.cells, cell => [
    cell.id,
    cell.type,
    cell.getMetadata('tags') as unknown,
    cell.getMetadata(PATH_KEY) as unknown,
    cell.sharedModel.getSource(),
  ]);
  return JSON.stringify([cells, model.getMetadata(SETTINGS_KEY)]);
}

/** Make a request about the notebook, and throw if it was edited before the reply came. */
export async function requestUnlessEdited<Answer>(
  panel: NotebookPanel,
  ask: (params: ReturnType<typeof notebookParams>) => Promise<Answer>,
): Promise<Answer> {
  const before = pipelineFingerprint(panel);
  const answer = await ask(notebookParams(panel));
  if (pipelineFingerprint(panel) !== before) {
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
