/** The user's own settings, as JupyterLab's settings editor shows them. */

import type { ISettingRegistry } from '@jupyterlab/settingregistry';
import { Signal } from '@lumino/signaling';

import { DEFAULT_ENGINE } from './engines';

/** The settings that schema/sidebar.json describes. */
export interface PreferenceValues {
  cellLabels: 'tagged' | 'sidebar' | 'never';
  slowMarks: boolean;
  cellOutputs: boolean;
  stepsAs: 'graph' | 'list';
  engine: string;
  scheduler: string;
  cluster: string;
  store: string;
}

export class Preferences {
  readonly changed = new Signal<this, void>(this);
  values: PreferenceValues = {
    cellLabels: 'tagged',
    slowMarks: true,
    cellOutputs: true,
    stepsAs: 'graph',
    engine: DEFAULT_ENGINE,
    scheduler: '',
    cluster: '',
    store: '',
  };

  private registrySettings: ISettingRegistry.ISettings | null = null;
  private saving = Promise.resolve();
  private pendingSaves = 0;

  /** Take the values from JupyterLab's registry, now and whenever they change there. */
  follow(registrySettings: ISettingRegistry.ISettings): void {
    const read = () => {
      if (!this.pendingSaves) {
        this.values = { ...this.values, ...registrySettings.composite };
        this.changed.emit();
      }
    };
    this.registrySettings = registrySettings;
    registrySettings.changed.connect(read);
    read();
  }

  /** Change a setting and save it. The new value holds for this page even if the server cannot save it. */
  set<Key extends keyof PreferenceValues>(key: Key, value: PreferenceValues[Key]): void {
    this.values = { ...this.values, [key]: value };
    this.changed.emit();
    this.pendingSaves += 1;
    this.saving = this.saving
      .then(() => this.registrySettings?.set(key, value))
      .catch(() => undefined)
      .finally(() => (this.pendingSaves -= 1));
  }
}
