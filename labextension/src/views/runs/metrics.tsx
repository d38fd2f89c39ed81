/** Each metric's value in the shown run, its change from the run before, and its trend over the runs. */

import React from 'react';

import { Section } from '../../ui/components';
import { formatMetric, formatNumber, metricValue } from '../../ui/format';
import { StaleMark } from '../../ui/status';
import type { PageProps } from '../page-props';

const PLOT = { width: 56, height: 18, margin: 2.5 };

export function MetricChange({ from, to }: { from: unknown; to: unknown }) {
  if (typeof from !== 'number' || typeof to !== 'number') {
    return null;
  }
  // No green or red: only the user knows which way is better.
  const text =
    to === from ? 'no change' : `${to > from ? '▲ +' : '▼ −'}${formatNumber(Math.abs(to - from), 3)}`;
  return (
    <span className="kale-Change" title={`It was ${from}`}>
      {text}
    </span>
  );
}

export function Metrics({ pipeline, analysis, freshness }: PageProps) {
  const names = Object.keys(analysis.metrics);
  const { run, history } = pipeline.runs;
  const upToShown = run && history.includes(run) ? history.slice(history.indexOf(run)).reverse() : [];
  return (
    names.length > 0 && (
      <Section title="Metrics" count={names.length}>
        <dl className="kale-Metrics">
          {names.map(name => {
            const value = metricValue(run, name);
            const trend = upToShown.flatMap(each => metricValue(each, name) ?? []).map(Number);
            return (
              <div key={name} data-metric={name}>
                <dt>{name}</dt>
                <dd className="kale-Metrics-plot">
                  {trend.length > 1 && <Sparkline name={name} values={trend} />}
                </dd>
                <dd className="kale-Metrics-value">
                  <span
                    className={value === null ? 'kale-mod-quiet' : 'kale-Number'}
                    title={value === null ? undefined : String(value)}
                  >
                    {formatMetric(run, name)}
                  </span>
                  {value !== null && <StaleMark reason={freshness.metricStaleReason(name)} />}
                  <MetricChange from={trend.at(-2)} to={value} />
                </dd>
              </div>
            );
          })}
        </dl>
      </Section>
    )
  );
}

function Sparkline({ name, values }: { name: string; values: number[] }) {
  const { width, height, margin } = PLOT;
  const [min, max] = [Math.min(...values), Math.max(...values)];
  const points = values.map((value, index) => [
    margin + (index / (values.length - 1)) * (width - 2 * margin),
    margin + (max > min ? (max - value) / (max - min) : 0.5) * (height - 2 * margin),
  ]);
  const [cx, cy] = points.at(-1) ?? [];
  const description = `${name} over ${values.length} runs, between ${formatNumber(min)} and ${formatNumber(max)}`;
  return (
    <svg className="kale-Plot" width={width} height={height} role="img" aria-label={description}>
      <title>{description}</title>
      <polyline points={points.join(' ')} />
      <circle cx={cx} cy={cy} r="2.2" />
    </svg>
  );
}
