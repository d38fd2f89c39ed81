/** What the user has entered for the next run or sweep: parameter values, the engine and its options. */

import { notebookParams } from '../notebook/content';
import type { Methods } from '../protocol';
import type { AnalysisClient } from './analysis-client';
import { findEngine } from './engines';
import type { Preferences } from './preferences';
import type { Services } from './services';
import { TypedParameters } from './typed-parameters';

type RunParams = Omit<Methods['preview_run']['params'], 'until'>;

export class RunInputs {
  readonly typed: TypedParameters;
  useCache = true;
  /** Whether the profiler samples the calls inside statements. It holds for one run. */
  sample = false;
  /** How a package for Kubeflow or Katib is made. If the store is empty, the server's own applies. */
  readonly packaging = { cache: true, store: '' };

  constructor(
    private readonly services: Services,
    private readonly analysisClient: AnalysisClient,
    private readonly preferences: Preferences,
  ) {
    this.typed = new TypedParameters(services);
  }

  set(values: Partial<Pick<RunInputs, 'useCache' | 'sample'>>): void {
    Object.assign(this, values);
    this.services.notifyChanged();
  }

  /** The typed values as the form shows them. They may be an edit behind, so a run takes `runParams`. */
  get parameters(): Record<string, string> {
    const known = new Set(this.analysisClient.analysis?.parameters.map(parameter => parameter.name));
    const entries = [...this.typed.byName].filter(([name]) => known.has(name));
    return Object.fromEntries(entries.map(([name, { text }]) => [name, text]));
  }

  /** The RPC parameters that a run, a dry run and a sweep have in common. */
  async runParams(): Promise<RunParams & { parameters: Record<string, string> }> {
    return { ...(await this.typed.withNotebook()), cache: this.useCache, ...(await this.engineParams()) };
  }

  /** The RPC parameters that submitting to Kubeflow and to Katib have in common. */
  async submissionParams() {
    const { cache, store } = this.packaging;
    return { ...(await this.typed.withNotebook()), cache, store: store.trim() || null };
  }

  /** The chosen engine, with the scheduler, the cluster and the store if it takes them. */
  private async engineParams(): Promise<Pick<RunParams, 'engine' | 'scheduler' | 'cluster' | 'store'>> {
    const { engine, scheduler, cluster, store } = this.preferences.values;
    if (!scheduler && !cluster && !store) {
      return { engine };
    }
    // The toolbar's button can start a run before the first analysis has come.
    const { panel, rpc } = this.services;
    const analysis =
      this.analysisClient.analysis ?? (await rpc.call('inspect_notebook', notebookParams(panel)));
    const { options } = findEngine(analysis.engine_details, engine);
    return {
      engine,
      ...(options.includes('scheduler') && { scheduler: scheduler || null }),
      ...(options.includes('cluster') && { cluster: cluster || null }),
      ...(options.includes('store') && { store: store || null }),
    };
  }
}
