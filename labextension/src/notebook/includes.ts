/** The cells of referenced notebooks. In the open notebook, each is shown at the cell that leads to it. */

import { PathExt } from '@jupyterlab/coreutils';
import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Inspection, Place } from '../protocol';

const places = new WeakMap<NotebookPanel, Map<string, Place>>();

export function rememberPlaces(panel: NotebookPanel, analysis: Inspection): void {
  places.set(panel, new Map(Object.entries(analysis.places)));
}

/** Undefined for a cell of the open notebook itself. */
export function placeOf(panel: NotebookPanel, cell: string | null): Place | undefined {
  return places.get(panel)?.get(cell ?? '');
}

export function shownAt<Id extends string | null>(panel: NotebookPanel, cell: Id): string | Id {
  return placeOf(panel, cell)?.reference ?? cell;
}

export function hasReferences(analysis: Inspection | null): boolean {
  return analysis?.cells.some(cell => cell.role === 'notebook') ?? false;
}

/** As Jupyter names a file that is given relative to the notebook. */
export function besideNotebook(panel: NotebookPanel, path: string): string {
  return PathExt.join(PathExt.dirname(panel.context.path), path);
}
