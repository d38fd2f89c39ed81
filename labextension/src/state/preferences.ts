/** The user's own settings, as JupyterLab's settings editor shows them. */

import type { ISettingRegistry } from '@jupyterlab/settingregistry';
import { Signal } from '@lumino/signaling';

export interface Values {
  cellLabels: 'tagged' | 'sidebar' | 'never';
  slowMarks: boolean;
  stepsAs: 'graph' | 'list';
  engine: string;
  scheduler: string;
  store: string;
}

export class Preferences {
  readonly changed = new Signal<this, void>(this);
  values: Values = {
    cellLabels: 'tagged',
    slowMarks: true,
    stepsAs: 'graph',
    engine: 'local',
    scheduler: '',
    store: '',
  };

  private stored: ISettingRegistry.ISettings | null = null;
  private saving = Promise.resolve();
  private unsaved = 0;

  follow(stored: ISettingRegistry.ISettings): void {
    const read = () => {
      if (!this.unsaved) {
        this.values = { ...this.values, ...stored.composite };
        this.changed.emit();
      }
    };
    this.stored = stored;
    stored.changed.connect(read);
    read();
  }

  /** It holds for this page even if the server cannot store it. */
  set<Key extends keyof Values>(key: Key, value: Values[Key]): void {
    this.values = { ...this.values, [key]: value };
    this.changed.emit();
    this.unsaved += 1;
    this.saving = this.saving
      .then(() => this.stored?.set(key, value))
      .catch(() => undefined)
      .finally(() => (this.unsaved -= 1));
  }
}
