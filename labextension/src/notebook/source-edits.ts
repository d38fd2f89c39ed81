/** Changing a cell's code so that the cursor stays, and the editor's own undo history stays in step. */

import type { ICellModel } from '@jupyterlab/cells';

/** Yjs's undo manager, which a shared cell has and its interface leaves out. */
interface WithUndoManager {
  undoManager?: { stopCapturing: () => void } | null;
}

/**
 * Give a cell this source. To undo or redo, the editor's own history is tried first. A new change would be
 * the next thing that the editor undoes, and so would bring back what was just undone.
 */
export function writeSource(
  cell: ICellModel | undefined,
  source: string,
  action: 'edit' | 'undo' | 'redo',
): void {
  const shared = cell?.sharedModel;
  if (!shared) {
    return;
  }
  if (action !== 'edit' && (action === 'undo' ? shared.canUndo() : shared.canRedo())) {
    shared[action]();
    if (shared.getSource() === source) {
      return;
    }
    shared[action === 'undo' ? 'redo' : 'undo']();
  }
  // By code points, as Yjs spoils a character that a change cuts in two.
  const [old, wanted] = [Array.from(shared.getSource()), Array.from(source)];
  const most = Math.min(old.length, wanted.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === wanted[start]) {
    start += 1;
  }
  while (end < most - start && old.at(-1 - end) === wanted.at(-1 - end)) {
    end += 1;
  }
  const offset = (count: number) => old.slice(0, count).join('').length;
  // Yjs would join the change to typing just before or after it.
  const { undoManager } = shared as WithUndoManager;
  undoManager?.stopCapturing();
  shared.updateSource(
    offset(start),
    offset(old.length - end),
    wanted.slice(start, wanted.length - end).join(''),
  );
  undoManager?.stopCapturing();
}
