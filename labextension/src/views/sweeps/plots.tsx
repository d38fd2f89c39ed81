/** The two plots of a whole sweep. A click picks a trial; the table does that for the keyboard. */

import React from 'react';

import type { SweepRecord, Trial } from '../../protocol';
import { shortNumber } from '../runs/metrics';
import { Chart, clipped, heightFor, Measured } from './chart';
import { numberScale, type Scored, scaleOfDimension, scaleOfValues, scoredIn, thinned } from './scales';

const MAX_DOTS = 1000;
const MAX_LINES = 300;
const LEAST_AXIS_GAP = 48;
/** For the numbers beside the outer axes. */
const LEAST_SIDE = 38;
const NO_RESULT = <p className="kale-Hint">No trial has a result yet.</p>;

interface PlotProps {
  sweep: SweepRecord;
  chosen: Trial | null;
  onChoose: (trial: string) => void;
}

function marksOf({ trial }: Scored, { sweep, chosen, onChoose }: PlotProps) {
  return {
    'data-best': trial.name === sweep.best,
    'data-chosen': trial === chosen,
    'data-stopped': trial.status === 'EarlyStopped',
    onClick: () => onChoose(trial.name),
  };
}

function Tip({ trial, value }: Scored) {
  return <title>{`${trial.name}: ${shortNumber(value)}`}</title>;
}

export function BestSoFar(props: PlotProps) {
  const { sweep, chosen } = props;
  const { metric, maximize } = sweep.spec.objective;
  const scored = scoredIn(sweep);
  const records: Scored[] = [];
  for (const each of scored) {
    const best = records.at(-1)?.value;
    if (best === undefined || (maximize ? each.value > best : each.value < best)) {
      records.push(each);
    }
  }
  const [first, last] = [records[0], records.at(-1)];
  if (!first || !last) {
    return NO_RESULT;
  }
  const count = Math.max(sweep.trials.length, sweep.status === 'running' ? sweep.spec.max_trials : 0);
  const dots = new Set([...thinned(scored, MAX_DOTS), ...scored.filter(each => each.trial === chosen), last]);
  return (
    <Chart
      told={`The best ${metric} went from ${shortNumber(first.value)} to ${shortNumber(last.value)}, at trial ${last.number}`}
      across={numberScale(1, count, { whole: true })}
      acrossTitle="trial"
      up={scaleOfValues(scored.map(each => each.value))}
      upTitle={metric}
    >
      {(x, y) => (
        <>
          <path
            className="kale-Chart-curve"
            d={`M${x(first.number)} ${y(first.value)}${records
              .map(each => `H${x(each.number)}V${y(each.value)}`)
              .join('')}H${x(scored.at(-1)?.number ?? 1)}`}
          />
          {[...dots].map(each => (
            <circle
              key={each.number}
              className="kale-Chart-dot"
              cx={x(each.number)}
              cy={y(each.value)}
              r={each === last || each.trial === chosen ? 5 : 3.5}
              {...marksOf(each, props)}
            >
              <Tip {...each} />
            </circle>
          ))}
        </>
      )}
    </Chart>
  );
}

export function ParallelCoordinates(props: PlotProps) {
  const { sweep, chosen } = props;
  const { dimensions, objective } = sweep.spec;
  // The worst first, so that the better ones lie on top.
  const ranked = scoredIn(sweep).sort(
    (one, other) => (one.value - other.value) * (objective.maximize ? 1 : -1),
  );
  if (!ranked.length) {
    return NO_RESULT;
  }
  const isMarked = ({ trial }: Scored) => trial === chosen || trial.name === sweep.best;
  const lines = [
    ...thinned(
      ranked.filter(each => !isMarked(each)),
      MAX_LINES,
    ),
    ...ranked.filter(isMarked),
  ];
  const axes = [
    ...dimensions.map(each => ({ name: each.name, scale: scaleOfDimension(each) })),
    { name: objective.metric, scale: scaleOfValues(ranked.map(each => each.value)) },
  ];
  const told = `${axes.map(axis => axis.name).join(', ')} of ${ranked.length} trials, in parallel coordinates`;
  const draw = (room: number) => {
    const [edge, height] = [Math.max(room / axes.length / 2, LEAST_SIDE), heightFor(room)];
    const gap = Math.max((room - 2 * edge) / dimensions.length, LEAST_AXIS_GAP);
    const x = (index: number) => edge + gap * index;
    const y = (place: number) => height - 20 - place * (height - 48);
    const pointsOf = ({ trial, value }: Scored) =>
      [...dimensions.map(({ name }) => trial.parameters[name]), value].flatMap((each, index) => {
        const place = axes[index]?.scale.place(each) ?? null;
        return place === null ? [] : [x(index), y(place)];
      });
    return (
      <svg width={Math.floor(x(dimensions.length) + edge)} height={height} role="img" aria-label={told}>
        {lines.map((each, rank) => (
          <polyline
            key={each.number}
            className="kale-Chart-trial"
            style={{ '--kale-merit': ((rank + 1) / lines.length) ** 2 } as React.CSSProperties}
            points={pointsOf(each).join(' ')}
            {...marksOf(each, props)}
          >
            <Tip {...each} />
          </polyline>
        ))}
        {axes.map(({ name, scale }, index) => {
          // Outside the lines, where there is an outside.
          const side = index === axes.length - 1 ? 1 : -1;
          return (
            <g key={index} transform={`translate(${x(index)} 0)`} data-axis={name}>
              <text className="kale-Chart-title" y={12} textAnchor="middle">
                <title>{name}</title>
                {clipped(name, gap - 4)}
              </text>
              <line className="kale-Chart-axis" y1={y(0) + 4} y2={y(1) - 4} />
              {scale.ticks.map(({ place, text }) => (
                <g key={place} transform={`translate(0 ${y(place)})`}>
                  <line className="kale-Chart-axis" x2={3 * side} />
                  <text x={5 * side} dy="0.32em" textAnchor={side > 0 ? 'start' : 'end'}>
                    <title>{text}</title>
                    {Number.isNaN(Number(text)) ? clipped(text, index ? gap - 6 : edge) : text}
                  </text>
                </g>
              ))}
              <text y={height - 3} textAnchor="middle">
                {scale.log && 'log'}
              </text>
            </g>
          );
        })}
      </svg>
    );
  };
  return <Measured>{draw}</Measured>;
}
