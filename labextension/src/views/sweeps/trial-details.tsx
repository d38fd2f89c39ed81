/** One trial's details: its values, its curves, and buttons that open its run or use its parameters. */

import React, { useCallback, useContext, useEffect, useRef, useState } from 'react';

import type { Point, SweepRecord, Trial } from '../../protocol';
import { messageOf } from '../../rpc';
import type { Pipeline } from '../../state/pipeline';
import { CommandsContext, ExternalLink } from '../../ui/components';
import { download } from '../../ui/download';
import { formatDuration, formatNumber, formatValue } from '../../ui/format';
import { POLL_MS, usePolling } from '../../ui/polling';
import { StatusIcon } from '../../ui/status';
import { Chart } from './chart';
import { downsample, numberScale, scaleOfValues } from './scales';
import { BestMark, formatTrialValue, TRIAL_STATUSES } from './trial-table';

const LOCAL_POLL_MS = 1000;
const MAX_POINTS = 600;
/** A shorter curve is drawn by point number, because its times show only how busy the machine was. */
const MIN_SECONDS_FOR_TIME_AXIS = 5;

interface TrialProps {
  pipeline: Pipeline;
  sweep: SweepRecord;
  trial: Trial;
}

export function TrialDetails(props: TrialProps) {
  const { pipeline, sweep, trial } = props;
  const commands = useContext(CommandsContext);
  const { run, kfp_run } = trial;
  const openRun = (id: string) =>
    pipeline.feedback.attempt(null, async () => {
      await pipeline.runs.showTrialRun(pipeline.sweeps.path, id);
      await commands?.execute('kale-ext:show');
    });
  const values = [...Object.entries(trial.metrics), ...Object.entries(trial.parameters)];
  return (
    <div className="kale-Trial" role="region" aria-label={`Trial ${trial.name}`}>
      <div className="kale-Row">
        <StatusIcon status={TRIAL_STATUSES[trial.status]} />
        <strong>
          {trial.name}
          {trial.name === sweep.best && <BestMark />}
        </strong>
        <span className="kale-mod-quiet kale-mod-end">
          {trial.status === 'Succeeded' && trial.seconds > 0 ? formatDuration(trial.seconds) : trial.status}
        </span>
      </div>
      {trial.reason && (
        <p className={trial.status === 'Failed' ? 'kale-Failure' : undefined}>{trial.reason}</p>
      )}
      <dl className="kale-Metrics">
        {values.map(([name, value], index) => {
          const isMetric = index < Object.keys(trial.metrics).length;
          return (
            <div key={index}>
              <dt>{name}</dt>
              <dd className={isMetric ? 'kale-Number' : undefined} title={formatValue(value)}>
                {isMetric && value === null ? '–' : formatTrialValue(value)}
              </dd>
            </div>
          );
        })}
      </dl>
      <div className="kale-Row">
        <button
          className="kale-Button"
          title="Write this trial's values in the notebook's parameters cells"
          onClick={() => void pipeline.editor.applyTrialParameters(sweep, trial)}
        >
          Use these parameters
        </button>
        {run && (
          <button className="kale-Link" onClick={() => void openRun(run)}>
            Open run
          </button>
        )}
        {kfp_run && <KubeflowRun pipeline={pipeline} id={kfp_run} />}
      </div>
      <Curves {...props} />
    </div>
  );
}

/** A link to the Kubeflow run of a Katib trial. */
function KubeflowRun({ pipeline, id }: { pipeline: Pipeline; id: string }) {
  const [link, setLink] = useState('');
  useEffect(() => {
    // If no server replies, the run's id is shown in place of the link.
    pipeline.rpc.call('get_run', { ...pipeline.kubeflow.params, run_id: id }).then(
      run => setLink(run.link),
      () => setLink(''),
    );
  }, [pipeline, id]);
  return link ? (
    <ExternalLink href={link}>Open in Kubeflow</ExternalLink>
  ) : (
    <span className="kale-mod-quiet">Run {id}</span>
  );
}

function Curves({ pipeline: { sweeps, isWatched }, sweep: { id }, trial: { name, status } }: TrialProps) {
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
    .map(metric => series.points.filter(point => point.name === metric && point.value !== null))
    .filter(points => points.length > 1);
  return curves.length ? (
    <>
      {curves.map(points => (
        <Curve key={points[0]?.name} points={points} />
      ))}
      <button className="kale-Link" onClick={() => download(`${id}-${name}.csv`, series.csv, 'text/csv')}>
        Download the series
      </button>
    </>
  ) : (
    <p className="kale-mod-quiet">
      Metrics that a step records with <code>kale_ext.log_metric</code> are drawn here.
    </p>
  );
}

function Curve({ points }: { points: Point[] }) {
  const name = points[0]?.name ?? '';
  const start = points[0]?.time ?? 0;
  const seconds = (points.at(-1)?.time ?? 0) - start;
  const byTime = seconds >= MIN_SECONDS_FOR_TIME_AXIS;
  const drawn = downsample(
    points.map(({ time, value }, index) => ({ at: byTime ? time - start : index + 1, value: value ?? 0 })),
    MAX_POINTS,
  );
  return (
    <Chart
      description={`${name} over ${points.length} points, ending at ${formatNumber(points.at(-1)?.value ?? 0)}`}
      xScale={byTime ? numberScale(0, seconds) : numberScale(1, points.length, { whole: true })}
      xTitle={byTime ? 'seconds' : 'point'}
      yScale={scaleOfValues(drawn.map(point => point.value))}
      yTitle={name}
    >
      {(x, y) => (
        <polyline
          className="kale-Chart-curve"
          points={drawn.map(({ at, value }) => [x(at), y(value)]).join(' ')}
        />
      )}
    </Chart>
  );
}
