/** The two plots of a whole sweep. A click picks a trial; the table does that for the keyboard. */

import React from 'react';

import type { SweepRecord, Trial } from '../../protocol';
import { formatMetric, metricLabel } from '../../ui/format';
import { Cross } from '../../ui/plot-marks';
import { Chart, heightFor, truncate, widthOfTicks, WithWidth } from './chart';
import {
  downsample,
  flaggedTrials,
  numberScale,
  scaleOfDimension,
  scaleOfValues,
  type ScoredTrial,
  scoredTrials,
  withFlags,
} from './scales';

const MAX_DOTS = 1000;
const MAX_LINES = 300;
const MIN_AXIS_GAP = 48;
/** The room for the numbers beside the outer axes. */
const MIN_SIDE_MARGIN = 38;
const NO_RESULT = <p className="kale-Hint">No trial has a result yet.</p>;

const isNumeric = ({ text }: { text: string }) => !Number.isNaN(Number(text));

interface PlotProps {
  sweep: SweepRecord;
  chosen: Trial | null;
  onChoose: (trial: string) => void;
}

function trialAttributes({ trial }: { trial: Trial }, { sweep, chosen, onChoose }: PlotProps) {
  return {
    'data-best': trial.name === sweep.best,
    'data-chosen': trial === chosen,
    'data-stopped': trial.status === 'EarlyStopped',
    onClick: () => onChoose(trial.name),
  };
}

function Tip({ trial, sweep }: { trial: Trial; sweep: SweepRecord }) {
  return <title>{`${trial.name}: ${formatMetric(trial, sweep.spec.objective.metric)}`}</title>;
}

/** Each trial's objective value as a dot, with a line along the best so far. NaN or an infinity is a cross. */
export function BestSoFar(props: PlotProps) {
  const { sweep, chosen } = props;
  const { metric, maximize } = sweep.spec.objective;
  const scored = scoredTrials(sweep);
  const improvements: ScoredTrial[] = [];
  for (const each of scored) {
    const best = improvements.at(-1)?.value;
    if (best === undefined || (maximize ? each.value > best : each.value < best)) {
      improvements.push(each);
    }
  }
  const [first, last] = [improvements[0], improvements.at(-1)];
  const flagged = flaggedTrials(sweep);
  if (!scored.length && !flagged.length) {
    return NO_RESULT;
  }
  const label = metricLabel(metric, sweep);
  const textOf = ({ trial }: ScoredTrial) => formatMetric(trial, metric, sweep.trials);
  const count = Math.max(sweep.trials.length, sweep.status === 'running' ? sweep.spec.max_trials : 0);
  const dots = new Set([
    ...downsample(scored, MAX_DOTS),
    ...scored.filter(each => each.trial === chosen || each === last),
  ]);
  return (
    <Chart
      description={
        first && last
          ? `The best ${label} went from ${textOf(first)} to ${textOf(last)}, at trial ${last.number}`
          : `No trial ended with a finite ${label}`
      }
      xScale={numberScale(1, count, { whole: true })}
      xTitle="trial"
      yScale={scaleOfValues(scored.map(each => each.value))}
      yTitle={label}
      flags={flagged.map(each => each.flag)}
    >
      {(x, y) => (
        <>
          {first && (
            <path
              className="kale-Chart-curve"
              d={`M${x(first.number)} ${y(first.value)}${improvements
                .map(each => `H${x(each.number)}V${y(each.value)}`)
                .join('')}H${x(scored.at(-1)?.number ?? 1)}`}
            />
          )}
          {[...dots].map(each => (
            <circle
              key={each.number}
              className="kale-Chart-dot"
              cx={x(each.number)}
              cy={y(each.value)}
              r={each === last || each.trial === chosen ? 5 : 3.5}
              {...trialAttributes(each, props)}
            >
              <Tip trial={each.trial} sweep={sweep} />
            </circle>
          ))}
          {downsample(flagged, MAX_DOTS).map(each => (
            <Cross
              key={each.number}
              x={x(each.number)}
              y={y(each.flag)}
              size={3.5}
              {...trialAttributes(each, props)}
            >
              <Tip trial={each.trial} sweep={sweep} />
            </Cross>
          ))}
        </>
      )}
    </Chart>
  );
}

export function ParallelCoordinates(props: PlotProps) {
  const { sweep, chosen } = props;
  const { dimensions, objective } = sweep.spec;
  // The worst trials are drawn first, so that the better ones lie on top.
  const ranked = scoredTrials(sweep).sort(
    (one, other) => (one.value - other.value) * (objective.maximize ? 1 : -1),
  );
  const flagged = flaggedTrials(sweep).map(each => ({ ...each, value: each.flag }));
  if (!ranked.length && !flagged.length) {
    return NO_RESULT;
  }
  const isMarked = ({ trial }: ScoredTrial) => trial === chosen || trial.name === sweep.best;
  const lines = [
    ...downsample(flagged, MAX_LINES),
    ...downsample(
      ranked.filter(each => !isMarked(each)),
      MAX_LINES,
    ),
    ...ranked.filter(isMarked),
  ];
  const objectiveScale = withFlags(
    scaleOfValues(ranked.map(each => each.value)),
    flagged.map(each => each.flag),
  );
  const axes = [
    ...dimensions.map(each => ({ name: each.name, scale: scaleOfDimension(each) })),
    { name: metricLabel(objective.metric, sweep), scale: objectiveScale },
  ];
  const description = `${axes.map(axis => axis.name).join(', ')} of ${ranked.length + flagged.length} trials, in parallel coordinates`;
  const draw = (availableWidth: number) => {
    const edge = Math.max(availableWidth / axes.length / 2, MIN_SIDE_MARGIN);
    const height = heightFor(availableWidth);
    // Numbers are never cut, so each axis gets the room that its own need.
    const [leftRoom = 0, ...rooms] = axes.map(
      ({ scale }) => widthOfTicks({ ...scale, ticks: scale.ticks.filter(isNumeric) }) + 8,
    );
    const [left, right] = [Math.max(edge, leftRoom), Math.max(edge, rooms.pop() ?? 0)];
    const gap = Math.max((availableWidth - left - right) / dimensions.length, MIN_AXIS_GAP, ...rooms);
    const x = (index: number) => left + gap * index;
    const y = (position: number) => height - 20 - position * (height - 48);
    const pointsOf = ({ trial, value }: { trial: Trial; value: number | string }) =>
      [...dimensions.map(({ name }) => trial.parameters[name]), value].flatMap((each, index) => {
        const position = axes[index]?.scale.position(each) ?? null;
        return position === null ? [] : [x(index), y(position)];
      });
    return (
      <svg
        width={Math.floor(x(dimensions.length) + right)}
        height={height}
        role="img"
        aria-label={description}
      >
        {lines.map((each, rank) => (
          <polyline
            key={each.number}
            className="kale-Chart-trial"
            style={{ '--kale-merit': ((rank + 1) / lines.length) ** 2 } as React.CSSProperties}
            data-flagged={typeof each.value === 'string'}
            points={pointsOf(each).join(' ')}
            {...trialAttributes(each, props)}
          >
            <Tip trial={each.trial} sweep={sweep} />
          </polyline>
        ))}
        {axes.map(({ name, scale }, index) => {
          // The last axis has its ticks on the right, so that both outer axes have theirs clear of the lines.
          const side = index === axes.length - 1 ? 1 : -1;
          return (
            <g key={index} transform={`translate(${x(index)} 0)`} data-axis={name}>
              <text className="kale-Chart-title" y={12} textAnchor="middle">
                <title>{name}</title>
                {truncate(name, gap - 4)}
              </text>
              <line className="kale-Chart-axis" y1={y(0) + 4} y2={y(1) - 4} />
              {scale.ticks.map(({ position, text }) => (
                <g key={position} transform={`translate(0 ${y(position)})`}>
                  <line className="kale-Chart-axis" x2={3 * side} />
                  <text x={5 * side} dy="0.32em" textAnchor={side > 0 ? 'start' : 'end'}>
                    <title>{text}</title>
                    {isNumeric({ text }) ? text : truncate(text, index ? gap - 6 : left)}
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
  return <WithWidth>{draw}</WithWidth>;
}
