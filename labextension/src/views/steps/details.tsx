/** The details of the selected step or edge. */

import React, { type PropsWithChildren, useState } from 'react';

import type { Edge, Step } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { CommandButton } from '../../ui/components';
import { formatMetric, metricLabel } from '../../ui/format';
import { describeStatus, StatusIcon } from '../../ui/status';
import type { PageProps } from '../page-props';
import { StepDiagnosis } from '../runs/diagnosis';
import { StepReuse } from '../runs/reuse';
import { StepOutput } from './output';
import { PhasesView } from './phases';
import { useVariables } from './variables';

/** How many of a selected edge's variables show their values without a click. */
const MAX_OPEN_AT_FIRST = 6;

export function Details({ hideTitle, ...page }: PageProps & { hideTitle?: boolean }) {
  const { selectedEdge: edge, selectedStep } = page.pipeline;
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
    <StepDetails key={selectedStep.name} {...page} step={selectedStep} hideTitle={hideTitle} />
  ) : (
    <p className="kale-Hint">Select a step, an edge or a cell to see what flows there.</p>
  );
}

function StepDetails({
  pipeline,
  analysis,
  freshness,
  step,
  hideTitle,
}: PageProps & { step: Step; hideTitle?: boolean }) {
  const { run } = pipeline.runs;
  const record = freshness.record(step.name);
  const limits = new Map(Object.entries(analysis.limits)).get(step.name) ?? {};
  const resources = Object.entries(limits).map(([name, amount]) => `${name} ${amount}`);
  const profile = pipeline.reports.report?.steps.find(({ name }) => name === step.name);
  const outputs = useVariables(step.outs, { pipeline, source: step.name });
  const withValue = (name: string) =>
    metricLabel(name, analysis) +
    (run && Object.hasOwn(run.metrics, name) ? ` = ${formatMetric(run, name, pipeline.runs.history)}` : '');
  return (
    <section className="kale-Details" aria-label={`Step ${step.name}`}>
      {!hideTitle && (
        <div className="kale-Details-head">
          <StatusIcon status={freshness.status(step.name)} />
          <h4>{step.name}</h4>
          <span className="kale-Step-outcome">{describeStatus(freshness, step.name)}</span>
        </div>
      )}
      {freshness.status(step.name) === 'stale' && <p>Stale: {freshness.staleReason(step.name)}.</p>}
      <StepDiagnosis pipeline={pipeline} analysis={analysis} freshness={freshness} step={step.name} />
      {record?.reason && (
        <p className="kale-mod-quiet">
          {record.status === 'skipped' ? 'Left out' : 'Not from the cache'}: {record.reason}.
        </p>
      )}
      {record && <StepReuse pipeline={pipeline} analysis={analysis} freshness={freshness} record={record} />}
      {analysis.edges
        .filter(({ target }) => target === step.name)
        .map(edge => (
          <EdgeView key={edge.source} edge={edge} pipeline={pipeline} />
        ))}
      {step.outs.length > 0 && (
        <div>
          <Line label="Outputs">{outputs.chips}</Line>
          {outputs.previews}
        </div>
      )}
      <Names label="Parameters" kind="parameter" names={step.parameters} />
      <Names label="Metrics" kind="metric" names={step.metrics.map(withValue)} />
      <Names label="Resources" kind="variable" names={resources} emptyText="no limits" />
      {!!profile?.stretches.length && <PhasesView profile={profile} />}
      <div className="kale-Row">
        <button
          className="kale-Button"
          disabled={!pipeline.can('run')}
          onClick={() => void pipeline.run(step.name)}
        >
          Run up to here
        </button>
        <CommandButton
          command="restore"
          args={{ step: step.name }}
          title="Bring the notebook's kernel to the state after this step"
        >
          Restore kernel
        </CommandButton>
        {record?.error && (
          <CommandButton
            command="load-into-kernel"
            args={{ step: step.name }}
            title="Put the variables that this step began with in the notebook's kernel"
          >
            Load its inputs
          </CommandButton>
        )}
      </div>
      {run && record && record.logs.length > 0 && (
        <StepOutput key={run.id} pipeline={pipeline} runId={run.id} record={record} />
      )}
    </section>
  );
}

/** What a step takes from another, and for an inferred edge why. */
function EdgeView({ edge, pipeline, open = false }: { edge: Edge; pipeline: Pipeline; open?: boolean }) {
  const [explained, setExplained] = useState(open || (!edge.declared && !edge.variables.length));
  const { source, target, variables } = edge;
  const { chips, previews } = useVariables(
    variables,
    { pipeline, source, target },
    open ? variables.slice(0, MAX_OPEN_AT_FIRST) : [],
  );
  return (
    <div data-source={edge.source} data-declared={edge.declared}>
      <Line label={edge.variables.length ? 'Inputs' : 'Waits for'}>
        {chips}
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
      {previews}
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

/** A labelled line of names. Without names it shows `emptyText`, or nothing. */
function Names({ label, kind, names, emptyText }: ChipsProps & { label: string; emptyText?: string }) {
  return names.length || emptyText ? (
    <Line label={label}>
      {names.length ? (
        <Chips kind={kind} names={names} />
      ) : (
        <span className="kale-mod-quiet">{emptyText}</span>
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
