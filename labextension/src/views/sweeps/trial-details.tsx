/** One trial: its values, its curves, and the ways to its run and into the notebook. */

import React, { useCallback, useContext, useEffect, useState } from 'react';

import { download } from '../../ui/download';
import type { Point, SweepRecord, Trial } from '../../protocol';
import { messageOf } from '../../rpc';
import type { Pipeline } from '../../state/pipeline';
import { CommandsContext } from '../../ui/components';
import { shortNumber } from '../runs/metrics';
import { spell } from '../runs/options';
import { OutLink } from '../kubeflow/package';
import { POLL_MS, useRepeated } from '../../ui/polling';
import { duration, StatusIcon } from '../../ui/status';
import { Chart } from './chart';
import { numberScale, scaleOfValues, thinned } from './scales';
import { BestMark, TRIAL_MARKS, valueText } from './trial-table';

const LOCAL_POLL_MS = 1000;
const MAX_POINTS = 600;
/** Over less time than this, the clock shows only how the machine was busy. */
const LEAST_SECONDS = 5;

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
    pipeline.attempt(null, async () => {
      await pipeline.runner.visit(pipeline.sweeps.path, id);
      await commands?.execute('kale:show');
    });
  const values = [...Object.entries(trial.metrics), ...Object.entries(trial.parameters)];
  return (
    <div className="kale-Trial" role="region" aria-label={`Trial ${trial.name}`}>
      <div className="kale-Row">
        <StatusIcon status={TRIAL_MARKS[trial.status]} />
        <strong>
          {trial.name}
          {trial.name === sweep.best && <BestMark />}
        </strong>
        <span className="kale-mod-quiet kale-mod-end">
          {trial.status === 'Succeeded' && trial.seconds > 0 ? duration(trial.seconds) : trial.status}
        </span>
      </div>
      {trial.reason && (
        <p className={trial.status === 'Failed' ? 'kale-Failure' : undefined}>{trial.reason}</p>
      )}
      <dl className="kale-Metrics">
        {values.map(([name, value], place) => {
          const isMetric = place < Object.keys(trial.metrics).length;
          return (
            <div key={place}>
              <dt>{name}</dt>
              <dd className={isMetric ? 'kale-Number' : undefined} title={spell(value)}>
                {isMetric && value === null ? '–' : valueText(value)}
              </dd>
            </div>
          );
        })}
      </dl>
      <div className="kale-Row">
        <button
          className="kale-Button"
          title="Write this trial's values in the notebook's parameters cells"
          onClick={() => void pipeline.editor.adopt(sweep, trial)}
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

function KubeflowRun({ pipeline, id }: { pipeline: Pipeline; id: string }) {
  const [link, setLink] = useState('');
  useEffect(() => {
    // With no server to ask, the id is still there to be read.
    pipeline.rpc.call('get_run', { ...pipeline.cluster.params, run_id: id }).then(
      run => setLink(run.link),
      () => setLink(''),
    );
  }, [pipeline, id]);
  return link ? (
    <OutLink href={link}>Open in Kubeflow</OutLink>
  ) : (
    <span className="kale-mod-quiet">Run {id}</span>
  );
}

function Curves({ pipeline: { sweeps, awake }, sweep: { id, engine }, trial: { name, status } }: TrialProps) {
  const [found, setFound] = useState<{ points: Point[]; csv: string } | string>('');
  const [latest] = useState({ ticket: 0 });
  const read = useCallback(async () => {
    const ticket = ++latest.ticket;
    const answer = await sweeps.seriesOf(id, name).catch(messageOf);
    setFound(known => (ticket === latest.ticket ? answer : known));
  }, [sweeps, id, name, latest]);
  useEffect(() => void read(), [read, status]);
  useRepeated(
    read,
    status !== 'Running' || !awake ? null : engine === 'katib' ? POLL_MS.active : LOCAL_POLL_MS,
  );
  if (typeof found === 'string') {
    return <p className="kale-mod-quiet">{found}</p>;
  }
  const curves = [...new Set(found.points.map(point => point.name))]
    .map(metric => found.points.filter(point => point.name === metric && point.value !== null))
    .filter(points => points.length > 1);
  return curves.length ? (
    <>
      {curves.map(points => (
        <Curve key={points[0]?.name} points={points} />
      ))}
      <button className="kale-Link" onClick={() => download(`${id}-${name}.csv`, found.csv, 'text/csv')}>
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
  const [name, start] = [points[0]?.name ?? '', points[0]?.time ?? 0];
  const seconds = (points.at(-1)?.time ?? 0) - start;
  const byTime = seconds >= LEAST_SECONDS;
  const drawn = thinned(
    points.map(({ time, value }, index) => ({ at: byTime ? time - start : index + 1, value: value ?? 0 })),
    MAX_POINTS,
  );
  return (
    <Chart
      told={`${name} over ${points.length} points, ending at ${shortNumber(points.at(-1)?.value ?? 0)}`}
      across={byTime ? numberScale(0, seconds) : numberScale(1, points.length, { whole: true })}
      acrossTitle={byTime ? 'seconds' : 'point'}
      up={scaleOfValues(drawn.map(point => point.value))}
      upTitle={name}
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
