/** A trial's curves: every point that it logged for each metric, by the point's index. */

import React, { useCallback, useEffect, useRef, useState } from 'react';

import type { Point, SweepRecord, Trial } from '../../protocol';
import { messageOf } from '../../rpc';
import type { Pipeline } from '../../state/pipeline';
import { download } from '../../ui/download';
import { formatNumber } from '../../ui/format';
import { POLL_MS, usePolling } from '../../ui/polling';
import { Chart } from './chart';
import { numberScale, scaleOfValues } from './scales';

const LOCAL_POLL_MS = 1000;
/** On a longer curve, the dots would hide the line. */
const MAX_DOTS = 60;

interface CurvesProps {
  pipeline: Pipeline;
  sweep: SweepRecord;
  trial: Trial;
}

export function Curves({ pipeline, sweep: { id }, trial: { name, status } }: CurvesProps) {
  const { sweeps, feedback, isWatched } = pipeline;
  const [series, setSeries] = useState<{ points: Point[]; csv: string } | string>('');
  const lastRequestId = useRef(0);
  const read = useCallback(async () => {
    const requestId = ++lastRequestId.current;
    const answer = await sweeps.fetchSeries(id, name).catch(messageOf);
    if (requestId === lastRequestId.current) {
      setSeries(answer);
    }
  }, [sweeps, id, name]);
  useEffect(() => void read(), [read, status]);
  const intervalMs = sweeps.katib.results ? POLL_MS.active : LOCAL_POLL_MS;
  usePolling(read, status === 'Running' && isWatched ? intervalMs : null);
  if (typeof series === 'string') {
    return <p className="kale-mod-quiet">{series}</p>;
  }
  const curves = [...new Set(series.points.map(point => point.name))]
    .map(metric => series.points.filter(point => point.name === metric))
    .filter(points => points.length > 1 && points.some(point => point.value !== null));
  const downloadPoints = () =>
    feedback.attempt(null, async () => {
      download(`${id}-${name}-points.csv`, (await sweeps.fetchPoints(id, name)).csv, 'text/csv');
    });
  return curves.length ? (
    <>
      {curves.map(points => (
        <Curve key={points[0]?.name} points={points} />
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

/** One metric's points. One that is NaN or infinite keeps its index, and is not drawn. */
function Curve({ points }: { points: Point[] }) {
  const name = points[0]?.name ?? '';
  const drawn = points.flatMap(({ value }, index) => (value === null ? [] : [{ index, value }]));
  const values = drawn.map(point => point.value);
  return (
    <Chart
      description={`${name} over ${points.length} points, ending at ${formatNumber(values.at(-1) ?? 0)}`}
      xScale={numberScale(0, points.length - 1, { whole: true })}
      xTitle="index"
      yScale={scaleOfValues(values)}
      yTitle={name}
    >
      {(x, y) => (
        <>
          <polyline
            className="kale-Chart-curve"
            points={drawn.map(({ index, value }) => [x(index), y(value)]).join(' ')}
          />
          {drawn.length <= MAX_DOTS &&
            drawn.map(({ index, value }) => (
              <circle key={index} className="kale-Chart-point" cx={x(index)} cy={y(value)} r={2.5}>
                <title>{`${name} at index ${index}: ${formatNumber(value)}`}</title>
              </circle>
            ))}
        </>
      )}
    </Chart>
  );
}
