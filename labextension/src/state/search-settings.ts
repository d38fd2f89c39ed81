/** The search in the notebook's `katib_metadata`. A change touches only its own keys, so unknown ones stay. */

import { notebookParams } from '../notebook/content';
import type { Parameter, SearchCheck } from '../protocol';
import type { Pipeline } from './pipeline';
import { recordOf, recordsOf, type Stored, textOf } from '../notebook/metadata';

const SMALLER_IS_BETTER = /loss|err|mse|mae|cost|time|perplexity/i;

export class Search {
  /** The last one that came. */
  check: SearchCheck | null = null;

  private asked = 0;

  constructor(private readonly pipeline: Pipeline) {}

  get stored(): Stored {
    return recordOf(this.pipeline.editor.settings.katib_metadata);
  }

  get spaces(): Stored[] {
    return recordsOf(this.stored.parameters);
  }

  /** What the form under Parameters holds for those that are not swept. */
  get fixed(): Record<string, string> {
    const swept = new Set(this.spaces.map(space => space.name));
    return Object.fromEntries(Object.entries(this.pipeline.parameters).filter(([name]) => !swept.has(name)));
  }

  async recheck(): Promise<void> {
    const ticket = ++this.asked;
    // What keeps this from being answered keeps the analysis too, which reports it.
    const check = await this.pipeline.rpc
      .call('check_sweep', notebookParams(this.pipeline.panel))
      .catch(() => this.check);
    if (ticket === this.asked) {
      this.check = check;
      this.pipeline.announce();
    }
  }

  /** A value of undefined removes its key. */
  set(values: Stored): void {
    const katib_metadata: unknown = JSON.parse(JSON.stringify({ ...this.stored, ...values }));
    void this.pipeline.editor.configure('Change the sweep', { katib_metadata });
  }

  setIn(key: string, values: Stored): void {
    this.set({ [key]: { ...recordOf(this.stored[key]), ...values } });
  }

  /** The first one brings an objective and an algorithm, so that the sweep can start as it is. */
  include(parameter: Parameter): void {
    const [objective, algorithm] = [recordOf(this.stored.objective), recordOf(this.stored.algorithm)];
    const metric = this.check?.metrics[0] ?? Object.keys(this.pipeline.analysis?.metrics ?? {})[0] ?? '';
    const type = SMALLER_IS_BETTER.test(metric) ? 'minimize' : 'maximize';
    const algorithmName = this.check?.algorithms.random?.length ? 'grid' : 'random';
    this.set({
      parameters: [...this.spaces, { name: parameter.name, ...firstSpace(parameter) }],
      objective: objective.objectiveMetricName
        ? objective
        : { ...objective, type, objectiveMetricName: metric },
      algorithm: algorithm.algorithmName ? algorithm : { ...algorithm, algorithmName },
    });
  }

  exclude(name: string): void {
    this.set({ parameters: this.spaces.filter(space => textOf(space.name) !== name) });
  }

  changeSpace(name: string, feasible: Stored, values: Stored = {}): void {
    const changed = (space: Stored) => ({
      ...space,
      ...values,
      feasibleSpace: { ...recordOf(space.feasibleSpace), ...feasible },
    });
    this.set({
      parameters: this.spaces.map(space => (textOf(space.name) === name ? changed(space) : space)),
    });
  }
}

/** A range around a number, or a list that begins with the notebook's own value. */
export function firstSpace({ type, default: own }: Parameter): {
  parameterType: string;
  feasibleSpace: Stored;
} {
  if (typeof own !== 'number') {
    const list = type === 'bool' ? ['true', 'false'] : [own === null ? 'None' : listed(own)];
    return { parameterType: 'categorical', feasibleSpace: { list } };
  }
  const isTiny = own > 0 && own <= 0.01;
  const ends = own === 0 ? [0, type === 'int' ? 10 : 1] : isTiny ? [own / 10, own * 10] : [own / 2, own * 2];
  const [min, max] = ends
    .sort((first, second) => first - second)
    .map(end => String(type === 'int' ? Math.ceil(end) : Number(end.toPrecision(6))));
  return {
    parameterType: type === 'int' ? 'int' : 'double',
    feasibleSpace: { min, max, ...(isTiny && { distribution: 'logUniform' }) },
  };
}

/** Katib's lists hold text. */
export function listed(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** From one of Katib's lists of names and values. */
export function valueNamed(pairs: unknown, name: string): string {
  return textOf(recordsOf(pairs).find(pair => pair.name === name)?.value);
}

/** An empty value removes the pair. */
export function withValue(pairs: unknown, name: string, value: string): Stored[] {
  const others = recordsOf(pairs).filter(pair => pair.name !== name);
  return value ? [...others, { name, value }] : others;
}
