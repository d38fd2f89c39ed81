/** Marks the outputs that a run has put under a cell, once they no longer hold for the notebook. */

import type { CodeCell } from '@jupyterlab/cells';

import type { OutputOrigin } from '../state/cell-outputs';
import type { Pipeline } from '../state/pipeline';
import { oncePerFrame } from './once-per-frame';

export function markStaleOutputs(pipeline: Pipeline): void {
  const { panel, cellOutputs } = pipeline;
  const schedule = oncePerFrame(
    () => panel,
    () => {
      for (const cell of panel.content.widgets.filter(({ model }) => model.type === 'code') as CodeCell[]) {
        const origin = cellOutputs.origins.get(cell.model.id);
        const reason = origin && whyStale(pipeline, cell, origin);
        const { dataset } = cell.outputArea.node;
        const note = reason ? `Stale outputs: ${reason}.` : undefined;
        if (!note) {
          delete dataset.kaleStale;
        } else if (note !== dataset.kaleStale) {
          dataset.kaleStale = note;
        }
      }
    },
  );
  pipeline.changed.connect(schedule);
  panel.context.model.contentChanged.connect(() => cellOutputs.origins.size && schedule());
}

/**
 * Why a cell's outputs are stale, as a clause. The server compares only the shown run with the notebook. For
 * outputs of another run, its last word holds, and so does any change since the latest run.
 */
function whyStale(
  { freshness, isWatched }: Pipeline,
  { model }: CodeCell,
  origin: OutputOrigin,
): string | null {
  const state = isWatched ? freshness?.cell(model.id) : undefined;
  if (state && freshness?.run?.id === origin.runId) {
    return (origin.staleReason = state.staleReason);
  }
  if (origin.source.trim() !== model.sharedModel.getSource().trim()) {
    return origin.staleReason ?? 'the cell was edited';
  }
  return origin.staleReason ?? (freshness?.isLatest ? (state?.staleReason ?? null) : null);
}
