/**
 * The cells of notebooks that the open one includes. Each is shown at the `notebook:` cell that includes it.
 */

import { PathExt } from '@jupyterlab/coreutils';
import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Inspection, Place } from '../protocol';

const places = new WeakMap<NotebookPanel, Map<string, Place>>();

/** Keep an analysis's included cells for the functions below. */
export function rememberIncludedCells(panel: NotebookPanel, analysis: Inspection): void {
  places.set(panel, new Map(Object.entries(analysis.places)));
}

/** Where an included cell comes from. Undefined for a cell of the open notebook itself. */
export function includedCell(panel: NotebookPanel, cell: string | null): Place | undefined {
  return places.get(panel)?.get(cell ?? '');
}

/** The id of the cell in the open notebook that stands for `cell`: itself, or the one that includes it. */
export function visibleCellId<Id extends string | null>(panel: NotebookPanel, cell: Id): string | Id {
  return includedCell(panel, cell)?.reference ?? cell;
}

export function hasIncludes(analysis: Inspection | null): boolean {
  return analysis?.cells.some(cell => cell.role === 'notebook') ?? false;
}

/** The Jupyter path of a file that is given relative to the notebook. */
export function resolveFromNotebook(panel: NotebookPanel, path: string): string {
  return PathExt.join(PathExt.dirname(panel.context.path), path);
}
