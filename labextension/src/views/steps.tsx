/** The steps in notebook order, each with what it takes from the others and how it fared in the run. */

import React from 'react';

import { reveal } from '../notebook';
import type { Pipeline } from '../pipeline';
import type { Analysis, Edge, Step, StepRecord } from '../protocol';
import { Section } from './layout';
import { Log } from './log';
import { duration, FailureView, StatusIcon } from './status';

export function Steps({ analysis, pipeline }: { analysis: Analysis; pipeline: Pipeline }) {
  const records = new Map(pipeline.runner.run?.steps.map(record => [record.name, record]));
  return (
    <Section title="Steps" count={analysis.steps.length}>
      <ol className="kale-Steps">
        {analysis.steps.map(step => (
          <StepView
            key={step.name}
            step={step}
            edges={analysis.edges.filter(edge => edge.target === step.name)}
            record={records.get(step.name)}
            pipeline={pipeline}
          />
        ))}
      </ol>
    </Section>
  );
}

function StepView(props: { step: Step; edges: Edge[]; record: StepRecord | undefined; pipeline: Pipeline }) {
  const { step, edges, record, pipeline } = props;
  const { panel, runner } = pipeline;
  const [firstCell] = step.cells;
  return (
    <li className="kale-Step" data-step={step.name} data-status={record?.status}>
      <button
        className="kale-Step-head"
        title="Show its cells"
        onClick={() => firstCell && void reveal(panel, firstCell)}
      >
        <StatusIcon status={record?.status} />
        <span className="kale-Step-name">{step.name}</span>
        {record && <span className="kale-Step-outcome">{outcome(record)}</span>}
      </button>
      <div className="kale-Step-body">
        {edges.map(edge => (
          <EdgeView key={edge.source} edge={edge} />
        ))}
        <Names label="uses" kind="parameter" names={step.parameters} />
        <Names label="gives" kind="variable" names={step.outs} />
        <Names label="metric" kind="metric" names={step.metrics} />
        {record?.error && <FailureView failure={record.error} panel={panel} />}
        {runner.run && record && record.logs.length > 0 && (
          <Log runner={runner} runId={runner.run.id} record={record} />
        )}
      </div>
    </li>
  );
}

function outcome({ status, seconds }: StepRecord): string {
  return status === 'succeeded' ? `done, ${duration(seconds)}` : status;
}

function EdgeView({ edge }: { edge: Edge }) {
  return (
    <div className="kale-Flow" data-source={edge.source} data-declared={edge.declared} title={edge.reason}>
      <span className="kale-Flow-label">{edge.variables.length ? 'from' : 'after'}</span>
      <span className="kale-Flow-items">
        <span className="kale-Flow-source">{edge.source}</span>
        {!edge.declared && <em className="kale-mod-quiet">inferred</em>}
        <Chips kind="variable" names={edge.variables} />
      </span>
    </div>
  );
}

interface ChipsProps {
  kind: 'variable' | 'parameter' | 'metric';
  names: string[];
}

function Names({ label, kind, names }: ChipsProps & { label: string }) {
  return names.length ? (
    <div className="kale-Flow">
      <span className="kale-Flow-label">{label}</span>
      <span className="kale-Flow-items">
        <Chips kind={kind} names={names} />
      </span>
    </div>
  ) : null;
}

function Chips({ kind, names }: ChipsProps) {
  return names.map(name => (
    <code key={name} className="kale-Chip" data-kind={kind}>
      {name}
    </code>
  ));
}
