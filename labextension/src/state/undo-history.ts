/** Changes to a notebook's tags, code and settings, with undo. JupyterLab's own does not cover metadata. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { JSONExt, type PartialJSONValue } from '@lumino/coreutils';

import { PATH_KEY, SETTINGS_KEY } from '../notebook/content';
import type { Edit } from '../protocol';

const MAX_KEPT = 100;

type Value = PartialJSONValue | undefined;

interface Change {
  read: () => Value;
  write: (value: Value) => void;
  before: Value;
  after: Value;
}

interface Step {
  title: string;
  changes: Change[];
}

export class Edits {
  private done: Step[] = [];
  private undone: Step[] = [];

  constructor(private readonly panel: NotebookPanel) {}

  get toUndo(): string | null {
    return this.done.at(-1)?.title ?? null;
  }

  get toRedo(): string | null {
    return this.undone.at(-1)?.title ?? null;
  }

  apply(edit: Edit): void {
    if (this.panel.context.model.readOnly || this.panel.context.contentsModel?.writable === false) {
      throw new Error('This notebook is read-only.');
    }
    if (
      Array.from(this.panel.context.model.cells).some(
        cell => cell.id in edit.sources && cell.getMetadata('editable') === false,
      )
    ) {
      throw new Error('That cell is marked as not editable.');
    }
    const changes = this.changesOf(edit).filter(change => !same(change.before, change.after));
    if (changes.length) {
      changes.forEach(change => change.write(change.after));
      this.done = [...this.done.slice(-MAX_KEPT), { title: edit.title, changes }];
      this.undone = [];
    }
  }

  undo(): void {
    this.replay(this.done, this.undone, 'after', 'before');
  }

  redo(): void {
    this.replay(this.undone, this.done, 'before', 'after');
  }

  private replay(from: Step[], to: Step[], now: 'before' | 'after', wanted: 'before' | 'after'): void {
    const step = from.pop();
    if (step?.changes.some(change => !same(change.read(), change[now]))) {
      throw new Error(`"${step.title}" is left as it is, because what it changed has been edited since.`);
    }
    if (step) {
      step.changes.forEach(change => change.write(change[wanted]));
      to.push(step);
    }
  }

  private changesOf(edit: Edit): Change[] {
    const model = this.panel.context.model;
    // By id, each time: moving a cell replaces its model.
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
        value => (value === undefined ? cell(id)?.deleteMetadata(key) : cell(id)?.setMetadata(key, value)),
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
      value =>
        value === undefined ? model.deleteMetadata(SETTINGS_KEY) : model.setMetadata(SETTINGS_KEY, value),
      edit.settings as Value,
    );
    return [...tags, ...paths, ...sources, ...(edit.settings ? [settings] : [])];
  }
}

function same(first: Value, second: Value): boolean {
  return JSONExt.deepEqual(first ?? null, second ?? null);
}
