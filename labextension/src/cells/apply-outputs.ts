/** Applies the server's changes to JupyterLab's own models of outputs and cells. */

import type { ICodeCellModel } from '@jupyterlab/cells';
import type { IOutputAreaModel } from '@jupyterlab/outputarea';

import type { OutputChange } from '../protocol';

type Output = Parameters<IOutputAreaModel['add']>[0];

export function applyToOutputs(model: IOutputAreaModel, change: OutputChange): void {
  if (change.clear) {
    model.clear();
  }
  const before = model.length;
  for (const output of change.added) {
    model.add(output as Output);
  }
  // If the user has cleared the outputs meanwhile, those to update are gone.
  if (model.length === change.length) {
    for (const { index, output } of change.updated.filter(update => update.index < before)) {
      model.set(index, output as Output);
    }
  }
}

export function applyToCell(cell: ICodeCellModel, change: OutputChange): void {
  if (change.clear) {
    // Cleared first, as a cell that becomes trusted runs the scripts in the outputs that it has.
    cell.outputs.clear();
    withoutUndo(cell, () => cell.clearExecution());
  }
  if (change.clear || !change.trusted) {
    // Jupyter signs a notebook on saving by the cells' metadata, which the model's flag does not reset.
    withoutUndo(cell, () => {
      cell.trusted = change.trusted;
      cell.setMetadata('trusted', change.trusted);
    });
  }
  applyToOutputs(cell.outputs, change);
  if (cell.executionCount !== change.execution_count) {
    withoutUndo(cell, () => (cell.executionCount = change.execution_count));
  }
}

function withoutUndo(cell: ICodeCellModel, change: () => void): void {
  cell.sharedModel.transact(change, false);
}
