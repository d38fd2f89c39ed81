/**
 * Applies edits to a notebook's tags, code and settings, with undo. JupyterLab's own undo does not cover
 * metadata. While such an edit is the notebook's last change, the undo key goes here: see `schema/sidebar.json`.
 */

import type { ICellModel } from '@jupyterlab/cells';
import type { INotebookModel, NotebookPanel } from '@jupyterlab/notebook';
import { JSONExt, type PartialJSONValue } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';

import { PATH_KEY, pipelineFingerprint, SETTINGS_KEY } from '../notebook/content';
import { writeSource } from '../notebook/source-edits';
import type { Edit } from '../protocol';

const MAX_ENTRIES = 100;

type Side = 'before' | 'after';
type Value = PartialJSONValue | undefined;

/** The change of one value in the notebook, such as a cell's tags or its source. */
interface Change {
  read: () => Value;
  write: (value: Value, action: 'edit' | 'undo' | 'redo') => void;
  before: Value;
  after: Value;
}

/** The changes that are undone together. */
interface UndoEntry {
  title: string;
  changes: Change[];
  /** The notebook's fingerprints before and after the changes. Null if the undo key leaves them alone. */
  fingerprints: Record<Side, string> | null;
}

export class UndoHistory {
  private undoStack: UndoEntry[] = [];
  private redoStack: UndoEntry[] = [];

  private isWriting = false;

  /** `onChange` is called whenever `lastEdit` may have changed. */
  constructor(
    private readonly panel: NotebookPanel,
    private readonly onChange: () => void,
  ) {
    panel.context.model.contentChanged.connect(() => this.followNotebook(), this);
    panel.disposed.connect(() => Signal.clearData(this));
  }

  /** The last edit, while all that it wrote is still there. Only its identity is of use. */
  get lastEdit(): object | null {
    const entry = this.undoStack.at(-1);
    return entry && isAt(entry, 'after') ? entry : null;
  }

  get undoTitle(): string | null {
    return this.undoStack.at(-1)?.title ?? null;
  }

  get redoTitle(): string | null {
    return this.redoStack.at(-1)?.title ?? null;
  }

  /**
   * Make an edit, and record it for undo; with `takesUndoKey` also for the key. Throws if the notebook or a cell is read-only.
   */
  apply(edit: Edit, takesUndoKey = false): void {
    if (this.panel.context.model.readOnly || this.panel.context.contentsModel?.writable === false) {
      throw new Error('This notebook is read-only.');
    }
    const editedCells = Array.from(this.panel.context.model.cells).filter(cell => cell.id in edit.sources);
    if (editedCells.some(cell => cell.getMetadata('editable') === false)) {
      throw new Error('That cell is marked as not editable.');
    }
    const changes = this.changesOf(edit).filter(change => !isEqual(change.before, change.after));
    if (changes.length) {
      const before = pipelineFingerprint(this.panel);
      this.write(changes, 'after', 'edit');
      const fingerprints = takesUndoKey ? { before, after: pipelineFingerprint(this.panel) } : null;
      this.undoStack = [...this.undoStack.slice(-MAX_ENTRIES), { title: edit.title, changes, fingerprints }];
      this.redoStack = [];
      this.followNotebook();
    }
  }

  undo(): void {
    this.replay(this.undoStack, this.redoStack, 'after', 'before');
  }

  redo(): void {
    this.replay(this.redoStack, this.undoStack, 'before', 'after');
  }

  /** Move the last entry of one stack to the other, and set its values from `expected` to `wanted`. */
  private replay(from: UndoEntry[], to: UndoEntry[], expected: Side, wanted: Side): void {
    const entry = from.pop();
    if (!entry) {
      return;
    }
    if (!isAt(entry, expected)) {
      throw new Error(`"${entry.title}" is left as it is, because what it changed has been edited since.`);
    }
    this.write(entry.changes, wanted, wanted === 'before' ? 'undo' : 'redo');
    to.push(entry);
    this.followNotebook();
  }

  private write(changes: Change[], side: Side, action: 'edit' | 'undo' | 'redo'): void {
    this.isWriting = true;
    try {
      (action === 'undo' ? [...changes].reverse() : changes).forEach(change =>
        change.write(change[side], action),
      );
    } finally {
      this.isWriting = false;
    }
  }

  /** Note what JupyterLab's own undo and redo have done to our edits, and say who gets their keys next. */
  private followNotebook(): void {
    const [done, undone] = [this.undoStack.at(-1), this.redoStack.at(-1)];
    if (this.isWriting || (!done && !undone)) {
      return;
    }
    if (done && isAt(done, 'before')) {
      this.redoStack.push(...this.undoStack.splice(-1));
    } else if (undone && isAt(undone, 'after')) {
      this.undoStack.push(...this.redoStack.splice(-1));
    }
    const now = pipelineFingerprint(this.panel);
    const { node } = this.panel.content;
    node.toggleAttribute('data-kale-undo', this.undoStack.at(-1)?.fingerprints?.after === now);
    node.toggleAttribute('data-kale-redo', this.redoStack.at(-1)?.fingerprints?.before === now);
    this.onChange();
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
        (value, action) => writeSource(cell(id), value as string, action),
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

function isAt({ changes }: UndoEntry, side: Side): boolean {
  return changes.every(change => isEqual(change.read(), change[side]));
}

function isEqual(first: Value, second: Value): boolean {
  return JSONExt.deepEqual(first ?? null, second ?? null);
}
