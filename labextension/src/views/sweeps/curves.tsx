/** A trial's curves: every point that it logged for each metric, by the point's index. */

import React, { useCallback } from 'react';

import type { Point, SweepRecord, Trial } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { download } from '../../ui/download';
import { metricLabel } from '../../ui/format';
import { brokenLine, Cross } from '../../ui/plot-marks';
import { POLL_MS, useLoaded } from '../../ui/polling';
import { Chart } from './chart';
import { downsample, numberScale, scaleOfValues } from './scales';

const LOCAL_POLL_MS = 1000;
/** On a longer curve, the dots would hide the line. */
const MAX_DOTS = 60;

interface CurvesProps {
  pipeline: Pipeline;
  sweep: SweepRecord;
  trial: Trial;
}

export function Curves({ pipeline, sweep, trial: { name, status } }: CurvesProps) {
  const { id } = sweep;
  const { sweeps, feedback, isWatched } = pipeline;
  const load = useCallback(() => sweeps.fetchSeries(id, name), [sweeps, id, name]);
  const intervalMs = sweeps.katib.results ? POLL_MS.active : LOCAL_POLL_MS;
  const { value: series, failure } = useLoaded(
    load,
    status === 'Running' && isWatched ? intervalMs : null,
    status,
  );
  if (failure || !series) {
    return <p className="kale-mod-quiet">{failure}</p>;
  }
  const curves = [...new Set(series.points.map(point => point.name))]
    .map(metric => series.points.filter(point => point.name === metric))
    .filter(points => points.length > 1);
  const downloadPoints = () =>
    feedback.attempt(null, async () => {
      download(`${id}-${name}-points.csv`, (await sweeps.fetchPoints(id, name)).csv, 'text/csv');
    });
  return curves.length ? (
    <>
      {curves.map(points => (
        <Curve key={points[0]?.name} name={metricLabel(points[0]?.name ?? '', sweep)} points={points} />
      ))}
      <div className="kale-Row">
        <button className="kale-Link" onClick={() => void downloadPoints()}>
          Download all points
        </button>
        <button
          className="kale-Link"
          title="One value for each second, as Katib shows it"
          onClick={() => download(`${id}-${name}.csv`, series.csv, 'text/csv')}
        >
          Download the series
        </button>
      </div>
    </>
  ) : (
    <p className="kale-mod-quiet">
      Metrics that a step records with <code>kale_ext.log_metric</code> are drawn here.
    </p>
  );
}

/** One metric's points. Where one is NaN or infinite, the line breaks off and a cross says which. */
function Curve({ name, points }: { name: string; points: Point[] }) {
  const outcomes = points.map(({ value, flag }) => value ?? (flag || 'not finite'));
  const flagged = outcomes.flatMap((flag, index) => (typeof flag === 'string' ? [{ flag, index }] : []));
  const drawn = outcomes.flatMap((value, index) => (typeof value === 'string' ? [] : [{ value, index }]));
  const flags = [...new Set(flagged.map(({ flag }) => flag))];
  const warning =
    flagged[0] &&
    `${flags.join(' or ')} at ${flagged.length} of ${points.length} points, first at index ${flagged[0].index}`;
  const tip = (index: number) => <title>{`${name} at index ${index}: ${String(outcomes[index])}`}</title>;
  return (
    <>
      <Chart
        description={`${name} over ${points.length} points, ending at ${String(outcomes.at(-1))}`}
        xScale={numberScale(0, points.length - 1, { whole: true })}
        xTitle="index"
        yScale={scaleOfValues(drawn.map(({ value }) => Number(value)))}
        yTitle={name}
        flags={flags}
      >
        {(x, y) => (
          <>
            <path
              className="kale-Chart-curve"
              d={brokenLine(points.map(({ value }, index) => (value === null ? null : [x(index), y(value)])))}
            />
            {drawn.length <= MAX_DOTS &&
              drawn.map(({ index, value }) => (
                <circle key={index} className="kale-Chart-point" cx={x(index)} cy={y(value)} r={2.5}>
                  {tip(index)}
                </circle>
              ))}
            {flags
              .flatMap(kind =>
                downsample(
                  flagged.filter(({ flag }) => flag === kind),
                  MAX_DOTS,
                ),
              )
              .map(({ index, flag }) => (
                <Cross key={index} x={x(index)} y={y(flag)}>
                  {tip(index)}
                </Cross>
              ))}
          </>
        )}
      </Chart>
      {warning && <p className="kale-Chart-warning">{`${name} was ${warning}.`}</p>}
    </>
  );
}
