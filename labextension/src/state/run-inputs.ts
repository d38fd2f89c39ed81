/** What the user has entered for the next run or sweep: parameter values, the engine and its options. */

import { notebookParams } from '../notebook/content';
import type { Methods } from '../protocol';
import type { AnalysisClient } from './analysis-client';
import { findEngine } from './engines';
import type { Preferences } from './preferences';
import type { Services } from './services';

type RunParams = Omit<Methods['preview_run']['params'], 'until'>;

export class RunInputs {
  /** The text typed for each parameter. The server converts it to the parameter's type. */
  readonly overrides = new Map<string, string>();
  useCache = true;
  /** Whether the profiler samples the calls inside statements. */
  sample = false;

  constructor(
    private readonly services: Services,
    private readonly analysisClient: AnalysisClient,
    private readonly preferences: Preferences,
  ) {}

  /** Set the text of a parameter. Null goes back to the notebook's own value. */
  override(name: string, text: string | null): void {
    if (text === null) {
      this.overrides.delete(name);
    } else {
      this.overrides.set(name, text);
    }
    this.services.notifyChanged();
  }

  /** The overrides of the parameters that the notebook still has. The server would refuse any other. */
  get parameters(): Record<string, string> {
    const known = new Set(this.analysisClient.analysis?.parameters.map(parameter => parameter.name));
    return Object.fromEntries([...this.overrides].filter(([name]) => known.has(name)));
  }

  /** The RPC parameters that a run, a dry run and a sweep have in common. */
  async runParams(): Promise<RunParams> {
    return {
      ...notebookParams(this.services.panel),
      parameters: this.parameters,
      cache: this.useCache,
      ...(await this.engineParams()),
    };
  }

  /** The chosen engine, with the scheduler and the store if it takes them. */
  private async engineParams(): Promise<Pick<RunParams, 'engine' | 'scheduler' | 'store'>> {
    const { engine, scheduler, store } = this.preferences.values;
    if (!scheduler && !store) {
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
      ...(options.includes('store') && { store: store || null }),
    };
  }
}
