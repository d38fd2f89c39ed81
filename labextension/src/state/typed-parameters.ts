/**
 * The values typed under Parameters. Each counts until the notebook's own value is edited, which the server
 * works out. All but secrets are kept in the browser's tab, so that they outlast a reload.
 */

import { PageConfig } from '@jupyterlab/coreutils';

import { notebookParams, pipelineFingerprint } from '../notebook/content';
import { poll } from '../poll';
import type { CheckedValue } from '../protocol';
import type { Services } from './services';

const TYPING_PAUSE_MS = 150;

type Notebook = ReturnType<typeof notebookParams>;

export interface TypedParameter {
  /** The server converts it to the parameter's type. */
  text: string;
  /** The server's digest of the notebook's value that the text replaces. */
  replaces?: string;
  /** The notebook when the text was typed, until `replaces` is known. */
  typedIn?: { notebook: Notebook; fingerprint: string };
  check?: CheckedValue;
}

export class TypedParameters {
  readonly byName = new Map<string, TypedParameter>();

  private checking = new AbortController();
  private storageKey = '';

  constructor(private readonly services: Services) {
    const { panel } = services;
    this.restore();
    panel.context.pathChanged.connect(() => this.store(), this);
    panel.disposed.connect(() => {
      this.checking.abort();
      this.byName.clear();
      this.store();
    });
  }

  /** Set the text of a parameter. Null goes back to the notebook's own value. */
  set(name: string, text: string | null): void {
    const { panel, notifyChanged } = this.services;
    if (text === null) {
      this.byName.delete(name);
    } else {
      const typedIn = { notebook: notebookParams(panel), fingerprint: pipelineFingerprint(panel) };
      this.byName.set(name, { text, typedIn });
    }
    this.store();
    notifyChanged();
    this.checkSoon();
  }

  /** Have the server check the values, for the form's sake. A run does not rely on that. */
  checkSoon(): void {
    this.checking.abort();
    this.checking = new AbortController();
    const { signal } = this.checking;
    const check = () => this.withNotebook().then(() => null);
    // An error is not shown here: the analysis meets the same one, and reports it.
    window.setTimeout(() => void poll(signal, check, () => undefined), TYPING_PAUSE_MS);
  }

  /** The RPC parameters for the notebook as it is now, with the typed values that still count for it. */
  async withNotebook(): Promise<Notebook & { parameters: Record<string, string> }> {
    const { panel, rpc, notifyChanged } = this.services;
    const notebook = notebookParams(panel);
    const entries = [...this.byName];
    if (!entries.length) {
      return { ...notebook, parameters: {} };
    }
    const ask = async (about: Notebook, some: typeof entries) => {
      const values = Object.fromEntries(some.map(([name, { text, replaces }]) => [name, { text, replaces }]));
      return new Map(Object.entries(await rpc.call('check_values', { ...about, values })));
    };
    const fingerprint = pipelineFingerprint(panel);
    for (const [name, typed] of entries) {
      if (typed.typedIn && typed.typedIn.fingerprint !== fingerprint) {
        const then = await ask(typed.typedIn.notebook, [[name, typed]]);
        typed.replaces ??= then.get(name)?.replaces;
      }
    }
    const checks = await ask(notebook, entries);
    const counting: [string, string][] = [];
    for (const [name, typed] of entries) {
      // A parameter that is missing keeps its text: its cell may be halfway through an edit.
      const check = checks.get(name);
      if (check && !check.is_outdated) {
        Object.assign(typed, { check, replaces: check.replaces, typedIn: undefined });
        counting.push([name, typed.text]);
      } else if (check && this.byName.get(name) === typed) {
        this.byName.delete(name);
      }
    }
    this.store();
    notifyChanged();
    return { ...notebook, parameters: Object.fromEntries(counting) };
  }

  private get currentKey(): string {
    return `kale-ext:parameters:${PageConfig.getBaseUrl()}${this.services.panel.context.path}`;
  }

  private restore(): void {
    this.storageKey = this.currentKey;
    try {
      const stored = JSON.parse(sessionStorage.getItem(this.storageKey) ?? '[]') as [
        string,
        TypedParameter,
      ][];
      stored.forEach(([name, typed]) => this.byName.set(name, typed));
    } catch {
      // A browser may forbid storage. The values then last until the page is reloaded.
    }
  }

  private store(): void {
    const harmless = [...this.byName].filter(([, { check }]) => check?.is_secret === false);
    try {
      sessionStorage.removeItem(this.storageKey);
      if (harmless.length) {
        this.storageKey = this.currentKey;
        sessionStorage.setItem(this.storageKey, JSON.stringify(harmless));
      }
    } catch {
      // As in `restore`.
    }
  }
}
