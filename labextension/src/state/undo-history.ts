/**
 * Applies edits to a notebook's tags, code and settings, with undo. JupyterLab's own undo does not cover
 * metadata.
 */

import type { ICellModel } from '@jupyterlab/cells';
import type { INotebookModel, NotebookPanel } from '@jupyterlab/notebook';
import { JSONExt, type PartialJSONValue } from '@lumino/coreutils';

import { PATH_KEY, SETTINGS_KEY } from '../notebook/content';
import type { Edit } from '../protocol';

const MAX_ENTRIES = 100;

type Value = PartialJSONValue | undefined;

/** The change of one value in the notebook, such as a cell's tags or its source. */
interface Change {
  read: () => Value;
  write: (value: Value) => void;
  before: Value;
  after: Value;
}

/** The changes that are undone together. */
interface UndoEntry {
  title: string;
  changes: Change[];
}

export class UndoHistory {
  private undoStack: UndoEntry[] = [];
  private redoStack: UndoEntry[] = [];

  constructor(private readonly panel: NotebookPanel) {}

  get undoTitle(): string | null {
    return this.undoStack.at(-1)?.title ?? null;
  }

  get redoTitle(): string | null {
    return this.redoStack.at(-1)?.title ?? null;
  }

  /** Make an edit, and record it for undo. Throws if the notebook or a cell is read-only. */
  apply(edit: Edit): void {
    if (this.panel.context.model.readOnly || this.panel.context.contentsModel?.writable === false) {
      throw new Error('This notebook is read-only.');
    }
    const editedCells = Array.from(this.panel.context.model.cells).filter(cell => cell.id in edit.sources);
    if (editedCells.some(cell => cell.getMetadata('editable') === false)) {
      throw new Error('That cell is marked as not editable.');
    }
    const changes = this.changesOf(edit).filter(change => !isEqual(change.before, change.after));
    if (changes.length) {
      changes.forEach(change => change.write(change.after));
      this.undoStack = [...this.undoStack.slice(-MAX_ENTRIES), { title: edit.title, changes }];
      this.redoStack = [];
    }
  }

  undo(): void {
    this.replay(this.undoStack, this.redoStack, 'after', 'before');
  }

  redo(): void {
    this.replay(this.redoStack, this.undoStack, 'before', 'after');
  }

  /** Move the last entry of one stack to the other, and set its values from `expected` to `wanted`. */
  private replay(
    from: UndoEntry[],
    to: UndoEntry[],
    expected: 'before' | 'after',
    wanted: 'before' | 'after',
  ): void {
    const entry = from.pop();
    if (!entry) {
      return;
    }
    if (entry.changes.some(change => !isEqual(change.read(), change[expected]))) {
      throw new Error(`"${entry.title}" is left as it is, because what it changed has been edited since.`);
    }
    entry.changes.forEach(change => change.write(change[wanted]));
    to.push(entry);
  }

  private changesOf(edit: Edit): Change[] {
    const model = this.panel.context.model;
    // A cell is looked up by its id each time, because moving a cell replaces its model.
    const cell = (id: string) => Array.from(model.cells).find(found => found.id === id);
    const change = (read: Change['read'], write: Change['write'], after: Value): Change => ({
      read,
      write,
      before: read(),
      after,
    });
    const metadata = (id: string, key: string, after: Value) =>
      change(
        () => cell(id)?.getMetadata(key) as Value,
        value => writeMetadata(cell(id), key, value),
        after,
      );
    const tags = Object.entries(edit.tags).map(([id, list]) =>
      metadata(id, 'tags', list.length ? list : undefined),
    );
    const paths = Object.entries(edit.paths).map(([id, path]) => metadata(id, PATH_KEY, path));
    const sources = Object.entries(edit.sources).map(([id, source]) =>
      change(
        () => cell(id)?.sharedModel.getSource(),
        value => cell(id)?.sharedModel.setSource(value as string),
        source,
      ),
    );
    const settings = change(
      () => model.getMetadata(SETTINGS_KEY) as Value,
      value => writeMetadata(model, SETTINGS_KEY, value),
      edit.settings as Value,
    );
    return [...tags, ...paths, ...sources, ...(edit.settings ? [settings] : [])];
  }
}

/** Set a key in a cell's or the notebook's metadata. A value of undefined removes it. */
function writeMetadata(owner: ICellModel | INotebookModel | undefined, key: string, value: Value): void {
  if (value === undefined) {
    owner?.deleteMetadata(key);
  } else {
    owner?.setMetadata(key, value);
  }
}

function isEqual(first: Value, second: Value): boolean {
  return JSONExt.deepEqual(first ?? null, second ?? null);
}
