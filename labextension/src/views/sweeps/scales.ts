/** Scales, which map values to positions on an axis, and the trials that a plot shows. */

import type { Dimension, SweepRecord, Trial } from '../../protocol';
import { formatValue, isNumber, metricFlag, metricValue } from '../../ui/format';

export interface Scale {
  /** A value's position on the axis, from 0 to 1. Null for a value that has none. */
  position: (value: unknown) => number | null;
  ticks: { position: number; text: string }[];
  log: boolean;
}

/** Values that span more than this factor get a log axis, as most would lie on one line of a linear one. */
const MAX_LINEAR_RATIO = 300;
const MAX_CATEGORIES = 12;
/** The share of an axis that a row for NaN or an infinity takes. */
const FLAG_ROW = 0.13;

/** A tick's value with all its digits. A very large or small one has an exponent, if that is shorter. */
function tickText(value: number): string {
  const size = Math.abs(value);
  const [plain, exponential] = [String(value), value.toExponential().replace('e+', 'e')];
  return size && (size < 1e-3 || size >= 1e6) && exponential.length < plain.length ? exponential : plain;
}

export function numberScale(low: number, high: number, { log = false, whole = false } = {}): Scale {
  const transform = log ? Math.log10 : (value: number) => value;
  const span = transform(high) - transform(low);
  const at = (value: number) => (span > 0 ? (transform(value) - transform(low)) / span : 0.5);
  const decades = log ? evenTicks(transform(low), transform(high), true).map(power => 10 ** power) : [];
  const linearTicks = span > 0 ? evenTicks(low, high, whole) : [];
  // Without the last digits, which are left over from computing the ticks
  const round = new Set(
    (decades.length > 1 ? decades : linearTicks).map(value => Number(value.toPrecision(15))),
  );
  const inRange = [...round].filter(value => Math.abs(at(value) - 0.5) < 0.501);
  const values = inRange.length > 1 ? inRange : [...new Set([low, high])].filter(Number.isFinite);
  return {
    log,
    // A notebook may take a number as text.
    position: value =>
      value === null || ![Number(value), at(Number(value))].every(Number.isFinite) ? null : at(Number(value)),
    ticks: values.map(value => ({ position: at(value), text: tickText(value) })),
  };
}

/** Round values for an axis's ticks: multiples of 1, 2 or 5 times a power of ten. */
function evenTicks(low: number, high: number, whole: boolean): number[] {
  const rough = Math.max((high - low) / 5, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.min(Math.floor(high / step + 1e-9) - first + 1, 10);
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

export function scaleOfValues(values: number[]): Scale {
  const low = values.reduce((min, value) => Math.min(min, value), Infinity);
  const high = values.reduce((max, value) => Math.max(max, value), -Infinity);
  return numberScale(low, high, { log: low > 0 && high / low > MAX_LINEAR_RATIO });
}

/** The scale with a row for each of the flags, such as "nan": for "-inf" below the numbers, else above them. */
export function withFlags(scale: Scale, flags: string[]): Scale {
  const above = [...new Set(flags)].filter(flag => flag !== '-inf').sort();
  const start = flags.includes('-inf') ? FLAG_ROW : 0;
  const end = 1 - above.length * FLAG_ROW;
  const rows = new Map(above.map((flag, index) => [flag, end + (index + 1) * FLAG_ROW]));
  if (start) {
    rows.set('-inf', 0);
  }
  const moved = (position: number) => start + position * (end - start);
  return {
    log: scale.log,
    position: value => {
      const position = scale.position(value);
      return position === null ? (rows.get(String(value)) ?? null) : moved(position);
    },
    ticks: [
      ...scale.ticks.map(({ position, text }) => ({ position: moved(position), text })),
      ...[...rows].map(([text, position]) => ({ position, text })),
    ],
  };
}

export function scaleOfDimension({ kind, low, high, log, values }: Dimension): Scale {
  if (kind === 'int' || kind === 'double') {
    return numberScale(low, high, { log, whole: kind === 'int' });
  }
  const texts = values.map(formatValue);
  const at = (index: number) => (index + 0.5) / texts.length;
  const every = Math.ceil(texts.length / MAX_CATEGORIES);
  return {
    log: false,
    position: value => (texts.includes(formatValue(value)) ? at(texts.indexOf(formatValue(value))) : null),
    ticks: texts
      .map((text, index) => ({ position: at(index), text }))
      .filter((_, index) => index % every === 0),
  };
}

export interface ScoredTrial {
  trial: Trial;
  /** The trial's number among all the trials, from 1. */
  number: number;
  value: number;
}

/** The trials that have a value for the objective. */
export function scoredTrials({ trials, spec }: SweepRecord): ScoredTrial[] {
  return trials.flatMap((trial, index) => {
    const value = trial.metrics[spec.objective.metric];
    // A trial that was stopped early has no final value.
    const isFinal = spec.objective.final?.includes(spec.objective.metric);
    const counts = trial.status === 'Succeeded' || (trial.status === 'EarlyStopped' && !isFinal);
    return counts && isNumber(value) ? [{ trial, number: index + 1, value: Number(value) }] : [];
  });
}

export interface FlaggedTrial {
  trial: Trial;
  number: number;
  /** What the objective was in place of a finite number, such as "nan". */
  flag: string;
}

/** The trials whose objective ended as no finite number. */
export function flaggedTrials({ trials, spec: { objective } }: SweepRecord): FlaggedTrial[] {
  return trials.flatMap((trial, index) => {
    const flag = metricValue(trial, objective.metric) === null && metricFlag(trial, objective.metric);
    return flag ? [{ trial, number: index + 1, flag }] : [];
  });
}

/** About `maxCount` of the items at most, evenly spread, with the first and the last. */
export function downsample<Item>(items: Item[], maxCount: number): Item[] {
  const every = Math.ceil(items.length / maxCount);
  return items.filter((_, index) => index % every === 0 || index === items.length - 1);
}
