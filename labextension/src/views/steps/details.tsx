/** All about the selected step or edge. */

import React, { type PropsWithChildren, useState } from 'react';

import type { Edge, Step } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { StepDiagnosis } from '../runs/diagnosis';
import { CommandButton, type PageProps } from '../../ui/components';
import { metricText } from '../runs/metrics';
import { StepOutput } from './output';
import { PhasesView } from './phases';
import { outcome, StatusIcon } from '../../ui/status';

export function Details({ untitled, ...page }: PageProps & { untitled?: boolean }) {
  const { selection, selectedStep } = page.pipeline;
  const edge = page.analysis.edges.find(
    ({ source, target }) =>
      selection && 'source' in selection && source === selection.source && target === selection.target,
  );
  if (edge) {
    return (
      <section className="kale-Details" aria-label="Selected edge">
        <h4>
          {edge.source} → {edge.target}
        </h4>
        <EdgeView edge={edge} pipeline={page.pipeline} key={`${edge.source}\n${edge.target}`} open />
      </section>
    );
  }
  return selectedStep ? (
    <StepDetails key={selectedStep.name} {...page} step={selectedStep} untitled={untitled} />
  ) : (
    <p className="kale-Hint">Select a step, an edge or a cell to see what flows there.</p>
  );
}

function StepDetails({
  pipeline,
  analysis,
  standing,
  step,
  untitled,
}: PageProps & { step: Step; untitled?: boolean }) {
  const { run } = pipeline.runner;
  const record = standing.record(step.name);
  const limits = new Map(Object.entries(analysis.limits)).get(step.name) ?? {};
  const resources = Object.entries(limits).map(([name, amount]) => `${name} ${amount}`);
  const hasEnded = !!record?.logs.length && record.status !== 'running' && record.status !== 'cancelled';
  const profile = pipeline.insight.report?.steps.find(({ name }) => name === step.name);
  const valued = (name: string) => (run && name in run.metrics ? `${name} = ${metricText(run, name)}` : name);
  return (
    <section className="kale-Details" aria-label={`Step ${step.name}`}>
      {!untitled && (
        <div className="kale-Details-head">
          <StatusIcon status={standing.status(step.name)} />
          <h4>{step.name}</h4>
          <span className="kale-Step-outcome">{outcome(standing, step.name)}</span>
        </div>
      )}
      <StepDiagnosis pipeline={pipeline} analysis={analysis} standing={standing} step={step.name} />
      {record?.reason && (
        <p className="kale-mod-quiet">
          {record.status === 'skipped' ? 'Left out' : 'Not from the cache'}: {record.reason}.
        </p>
      )}
      {analysis.edges
        .filter(({ target }) => target === step.name)
        .map(edge => (
          <EdgeView key={edge.source} edge={edge} pipeline={pipeline} />
        ))}
      <Names label="Outputs" kind="variable" names={step.outs} />
      <Names label="Parameters" kind="parameter" names={step.parameters} />
      <Names label="Metrics" kind="metric" names={step.metrics.map(valued)} />
      <Names label="Resources" kind="variable" names={resources} otherwise="no limits" />
      {!!profile?.stretches.length && <PhasesView profile={profile} />}
      <div className="kale-Row">
        <button
          className="kale-Button"
          disabled={!pipeline.can('run')}
          onClick={() => void pipeline.run(step.name)}
        >
          Run up to here
        </button>
        {hasEnded && (
          <CommandButton
            command="load-into-kernel"
            args={{ step: step.name }}
            title="Put this step's variables from the run in the notebook's kernel"
          >
            Load into kernel
          </CommandButton>
        )}
      </div>
      {run && record && record.logs.length > 0 && (
        <StepOutput key={run.id} pipeline={pipeline} runId={run.id} record={record} />
      )}
    </section>
  );
}

function EdgeView({ edge, pipeline, open = false }: { edge: Edge; pipeline: Pipeline; open?: boolean }) {
  const [explained, setExplained] = useState(open || (!edge.declared && !edge.variables.length));
  return (
    <div data-source={edge.source} data-declared={edge.declared}>
      <Line label={edge.variables.length ? 'Inputs' : 'Waits for'}>
        <Chips kind="variable" names={edge.variables} />
        <span>
          {edge.variables.length > 0 && 'from '}
          <button className="kale-Link" onClick={() => pipeline.select({ step: edge.source })}>
            {edge.source}
          </button>
          {!edge.declared && (
            <button
              className="kale-Link kale-mod-aside"
              aria-expanded={explained}
              title="Why?"
              onClick={() => setExplained(!explained)}
            >
              inferred
            </button>
          )}
        </span>
        {explained && <span className="kale-mod-quiet">{edge.reason}</span>}
      </Line>
      {explained && edge.remedy && <Line label="To remove">{edge.remedy}</Line>}
    </div>
  );
}

function Line({ label, children }: PropsWithChildren<{ label: string }>) {
  return (
    <div className="kale-Flow" data-line={label}>
      <span className="kale-Flow-label">{label}</span>
      <span className="kale-Flow-items">{children}</span>
    </div>
  );
}

interface ChipsProps {
  kind: 'variable' | 'parameter' | 'metric';
  names: string[];
}

function Names({ label, kind, names, otherwise }: ChipsProps & { label: string; otherwise?: string }) {
  return names.length || otherwise ? (
    <Line label={label}>
      {names.length ? (
        <Chips kind={kind} names={names} />
      ) : (
        <span className="kale-mod-quiet">{otherwise}</span>
      )}
    </Line>
  ) : null;
}

function Chips({ kind, names }: ChipsProps) {
  return names.map(name => (
    <code key={name} className="kale-Chip" data-kind={kind}>
      {name}
    </code>
  ));
}
