/** From values to places on an axis. */

import type { Dimension, SweepRecord, Trial } from '../../protocol';
import { spell } from '../runs/options';

export interface Scale {
  /** From 0 to 1. Null for a value that has no place. */
  place: (value: unknown) => number | null;
  ticks: { place: number; text: string }[];
  log: boolean;
}

/** Values that span more than this factor would mostly lie on one line of an even axis. */
const LOG_FROM = 300;
const MAX_CATEGORIES = 12;

export function tickText(value: number): string {
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6)
    ? Number(value.toPrecision(6)).toExponential().replace('e+', 'e')
    : String(Number(value.toPrecision(8)));
}

export function numberScale(low: number, high: number, { log = false, whole = false } = {}): Scale {
  const warp = log ? Math.log10 : (value: number) => value;
  const span = warp(high) - warp(low);
  const at = (value: number) => (span > 0 ? (warp(value) - warp(low)) / span : 0.5);
  const decades = log ? evenTicks(warp(low), warp(high), true).map(power => 10 ** power) : [];
  const values = decades.length > 1 ? decades : span > 0 ? evenTicks(low, high, whole) : [low];
  return {
    log,
    // A notebook may take a number as text.
    place: value => (value === null || !Number.isFinite(at(Number(value))) ? null : at(Number(value))),
    ticks: values.map(value => ({ place: at(value), text: tickText(value) })),
  };
}

/** Multiples of 1, 2 or 5 times a power of ten. */
function evenTicks(low: number, high: number, whole: boolean): number[] {
  const rough = Math.max((high - low) / 5, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.min(Math.floor(high / step + 1e-9) - first + 1, 10);
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

export function scaleOfValues(values: number[]): Scale {
  const low = values.reduce((least, value) => Math.min(least, value), Infinity);
  const high = values.reduce((most, value) => Math.max(most, value), -Infinity);
  return numberScale(low, high, { log: low > 0 && high / low > LOG_FROM });
}

export function scaleOfDimension({ kind, low, high, log, values }: Dimension): Scale {
  if (kind === 'int' || kind === 'double') {
    return numberScale(low, high, { log, whole: kind === 'int' });
  }
  const texts = values.map(spell);
  const at = (index: number) => (index + 0.5) / texts.length;
  const every = Math.ceil(texts.length / MAX_CATEGORIES);
  return {
    log: false,
    place: value => (texts.includes(spell(value)) ? at(texts.indexOf(spell(value))) : null),
    ticks: texts.map((text, index) => ({ place: at(index), text })).filter((_, index) => index % every === 0),
  };
}

export interface Scored {
  trial: Trial;
  /** Among all the trials, from 1. */
  number: number;
  value: number;
}

/** The trials that have a value for the objective. */
export function scoredIn({ trials, spec }: SweepRecord): Scored[] {
  return trials.flatMap((trial, index) => {
    const value = trial.metrics[spec.objective.metric];
    const counts = trial.status === 'Succeeded' || trial.status === 'EarlyStopped';
    return counts && typeof value === 'number' ? [{ trial, number: index + 1, value }] : [];
  });
}

/** Evenly spread, with the first and the last. */
export function thinned<Item>(items: Item[], most: number): Item[] {
  const every = Math.ceil(items.length / most);
  return items.filter((_, index) => index % every === 0 || index === items.length - 1);
}
