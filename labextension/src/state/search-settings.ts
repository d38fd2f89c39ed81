/**
 * The settings of a sweep's search, in the notebook's `katib_metadata`. A change touches only its own keys,
 * so unknown ones stay.
 */

import { notebookParams } from '../notebook/content';
import { asRecord, asRecords, asText, type Metadata } from '../notebook/metadata';
import type { Parameter, SearchCheck } from '../protocol';
import { metricLabel } from '../ui/format';
import type { AnalysisClient } from './analysis-client';
import type { Editor } from './editor';
import { Remote } from './remote';
import type { RunInputs } from './run-inputs';
import type { Services } from './services';

const SMALLER_IS_BETTER = /loss|err|mse|mae|cost|time|perplexity/i;

export class SearchSettings {
  readonly checks: Remote<SearchCheck>;

  constructor(
    { panel, rpc, notifyChanged }: Services,
    private readonly analysisClient: AnalysisClient,
    private readonly editor: Editor,
    private readonly inputs: RunInputs,
  ) {
    this.checks = new Remote(() => rpc.call('check_sweep', notebookParams(panel)), notifyChanged);
  }

  get metadata(): Metadata {
    return asRecord(this.editor.settings.katib_metadata);
  }

  /** The search space of each swept parameter. */
  get spaces(): Metadata[] {
    return asRecords(this.metadata.parameters);
  }

  /** The server's latest check of the settings. */
  get check(): SearchCheck | null {
    return this.checks.value;
  }

  /** What to call a metric that the search may name. */
  labelOf(metric: string): string {
    return metricLabel(metric, this.analysisClient.analysis);
  }

  /** Of the values typed under Parameters, those of the parameters that are not swept. */
  fixed(typed = this.inputs.parameters): Record<string, string> {
    const swept = new Set(this.spaces.map(space => space.name));
    return Object.fromEntries(Object.entries(typed).filter(([name]) => !swept.has(name)));
  }

  /** Change some keys of `katib_metadata`. A value of undefined removes its key. */
  set(values: Metadata): void {
    const katib_metadata: unknown = JSON.parse(JSON.stringify({ ...this.metadata, ...values }));
    void this.editor.configure('Change the sweep', { katib_metadata });
  }

  /** Change some keys of the object under `key`. */
  setIn(key: string, values: Metadata): void {
    this.set({ [key]: { ...asRecord(this.metadata[key]), ...values } });
  }

  /**
   * Add a parameter to the sweep. The first one also sets an objective and an algorithm, so that the sweep
   * can start at once.
   */
  include(parameter: Parameter): void {
    const objective = asRecord(this.metadata.objective);
    const algorithm = asRecord(this.metadata.algorithm);
    const metric =
      this.check?.metrics[0] ?? Object.keys(this.analysisClient.analysis?.metrics ?? {})[0] ?? '';
    const type = SMALLER_IS_BETTER.test(metric) ? 'minimize' : 'maximize';
    const algorithmName = this.check?.algorithms.random?.length ? 'grid' : 'random';
    this.set({
      parameters: [...this.spaces, { name: parameter.name, ...defaultSpace(parameter) }],
      objective: objective.objectiveMetricName
        ? objective
        : { ...objective, type, objectiveMetricName: metric },
      algorithm: algorithm.algorithmName ? algorithm : { ...algorithm, algorithmName },
    });
  }

  /** Take a parameter out of the sweep. */
  exclude(name: string): void {
    this.set({ parameters: this.spaces.filter(space => asText(space.name) !== name) });
  }

  /** Change keys of a parameter's `feasibleSpace`, and with `values` keys of its own entry. */
  changeSpace(name: string, feasible: Metadata, values: Metadata = {}): void {
    const changed = (space: Metadata) => ({
      ...space,
      ...values,
      feasibleSpace: { ...asRecord(space.feasibleSpace), ...feasible },
    });
    this.set({
      parameters: this.spaces.map(space => (asText(space.name) === name ? changed(space) : space)),
    });
  }
}

/** The space that a parameter starts with: a range around its number, or a list of its value. */
export function defaultSpace({ type, default: value, computed }: Parameter): {
  parameterType: string;
  feasibleSpace: Metadata;
} {
  if (typeof value !== 'number') {
    const item = value === null ? 'None' : asListItem(value);
    const list = type === 'bool' ? ['true', 'false'] : computed ? [] : [item];
    return { parameterType: 'categorical', feasibleSpace: { list } };
  }
  const isTiny = value > 0 && value <= 0.01;
  const factor = isTiny ? 10 : 2;
  const ends = value === 0 ? [0, type === 'int' ? 10 : 1] : [value / factor, value * factor];
  const [min, max] = ends
    .sort((first, second) => first - second)
    .map(end => String(type === 'int' ? Math.ceil(end) : Number(end.toPrecision(6))));
  return {
    parameterType: type === 'int' ? 'int' : 'double',
    feasibleSpace: { min, max, ...(isTiny && { distribution: 'logUniform' }) },
  };
}

/** A value as an item of one of Katib's lists, which hold only text. */
export function asListItem(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** The value under `name` in one of Katib's lists of `{name, value}` pairs, or ''. */
export function valueNamed(pairs: unknown, name: string): string {
  return asText(asRecords(pairs).find(pair => pair.name === name)?.value);
}

/** A copy of such a list with `name` set to `value`. An empty value removes the pair. */
export function withValue(pairs: unknown, name: string, value: string): Metadata[] {
  const others = asRecords(pairs).filter(pair => pair.name !== name);
  return value ? [...others, { name, value }] : others;
}
