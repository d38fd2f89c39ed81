/** Each metric's value in the run on show, its change from the run before, and its course over the runs. */

import React from 'react';

import type { RunRecord } from '../../protocol';
import { type PageProps, Section } from '../../ui/components';

const PLOT = { width: 56, height: 18, margin: 2.5 };

export function shortNumber(value: number, digits = 5): string {
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

type Measured = Pick<RunRecord, 'metrics' | 'metric_flags'>;

function valueIn(run: Measured | null, name: string): number | boolean | null {
  return run && Object.hasOwn(run.metrics, name) ? (run.metrics[name] ?? null) : null;
}

export function metricText(run: Measured | null, name: string): string {
  const value = valueIn(run, name);
  if (value === null) {
    return new Map(Object.entries(run?.metric_flags ?? {})).get(name) ?? '–';
  }
  return typeof value === 'number' ? shortNumber(value) : value ? 'True' : 'False';
}

export function Change({ from, to }: { from: unknown; to: unknown }) {
  if (typeof from !== 'number' || typeof to !== 'number') {
    return null;
  }
  // No green or red: only the user knows which way is better.
  const text =
    to === from ? 'no change' : `${to > from ? '▲ +' : '▼ −'}${shortNumber(Math.abs(to - from), 3)}`;
  return (
    <span className="kale-Change" title={`It was ${from}`}>
      {text}
    </span>
  );
}

export function Metrics({ pipeline, analysis }: PageProps) {
  const names = Object.keys(analysis.metrics);
  const { run, history } = pipeline.runner;
  const upToShown = run && history.includes(run) ? history.slice(history.indexOf(run)).reverse() : [];
  return (
    names.length > 0 && (
      <Section title="Metrics" count={names.length}>
        <dl className="kale-Metrics">
          {names.map(name => {
            const value = valueIn(run, name);
            const course = upToShown.flatMap(each => valueIn(each, name) ?? []).map(Number);
            return (
              <div key={name} data-metric={name}>
                <dt>{name}</dt>
                <dd className="kale-Metrics-plot">
                  {course.length > 1 && <Plot name={name} values={course} />}
                </dd>
                <dd className="kale-Metrics-value">
                  <span
                    className={value === null ? 'kale-mod-quiet' : 'kale-Number'}
                    title={value === null ? undefined : String(value)}
                  >
                    {metricText(run, name)}
                  </span>
                  <Change from={course.at(-2)} to={value} />
                </dd>
              </div>
            );
          })}
        </dl>
      </Section>
    )
  );
}

function Plot({ name, values }: { name: string; values: number[] }) {
  const { width, height, margin } = PLOT;
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const points = values.map((value, place) => [
    margin + (place / (values.length - 1)) * (width - 2 * margin),
    margin + (most > least ? (most - value) / (most - least) : 0.5) * (height - 2 * margin),
  ]);
  const [cx, cy] = points.at(-1) ?? [];
  const told = `${name} over ${values.length} runs, between ${shortNumber(least)} and ${shortNumber(most)}`;
  return (
    <svg className="kale-Plot" width={width} height={height} role="img" aria-label={told}>
      <title>{told}</title>
      <polyline points={points.join(' ')} />
      <circle cx={cx} cy={cy} r="2.2" />
    </svg>
  );
}
