/** The steps, as a graph or as a list in notebook order. */

import { launchIcon } from '@jupyterlab/ui-components';
import React, { lazy, Suspense, useEffect, useRef } from 'react';

import type { Edge, Step } from '../../protocol';
import { CommandButton, Placeholder, Section } from '../../ui/components';
import { describeStatus, explainStatus, StatusIcon } from '../../ui/status';
import { stepColours } from '../../ui/step-colours';
import type { PageProps } from '../page-props';
import { Details } from './details';

const Graph = lazy(() => import('../graph/graph'));

/** The graph, whose code is loaded when it is first shown. */
export function LazyGraph(props: PageProps & { large: boolean }) {
  return (
    <Suspense fallback={<p className="kale-Hint">Drawing…</p>}>
      <Graph {...props} />
    </Suspense>
  );
}

export function Legend() {
  return (
    <p className="kale-Legend">
      <span data-declared="true">declared</span>
      <span data-declared="false">inferred</span>
    </p>
  );
}

export function Steps(props: PageProps) {
  const { preferences } = props.pipeline;
  const { stepsAs } = preferences.values;
  return (
    <Section title="Steps" count={props.analysis.steps.length}>
      <div className="kale-Row kale-Tools">
        <div className="kale-Toggle" role="group" aria-label="Show the steps as">
          {(['graph', 'list'] as const).map(mode => (
            <button
              key={mode}
              className="kale-Button kale-mod-capital"
              aria-pressed={mode === stepsAs}
              onClick={() => preferences.set('stepsAs', mode)}
            >
              {mode}
            </button>
          ))}
        </div>
        <span className="kale-mod-end" />
        {!props.analysis.proposal && (
          <CommandButton command="suggest" look="link" title="Preview tags for the cells that are in no step">
            Suggest steps
          </CommandButton>
        )}
        <CommandButton command="open-graph" look="link" title="Open the graph large">
          <launchIcon.react tag="span" width="16px" height="16px" />
        </CommandButton>
      </div>
      {stepsAs === 'list' ? (
        <List {...props} />
      ) : (
        <>
          <LazyGraph {...props} large={false} />
          <Legend />
          <Details {...props} />
        </>
      )}
    </Section>
  );
}

function List(props: PageProps) {
  const { analysis } = props;
  const colours = stepColours(analysis.steps);
  const incoming = new Map<string, Edge[]>(analysis.steps.map(step => [step.name, []]));
  analysis.edges.forEach(edge => incoming.get(edge.target)?.push(edge));
  return (
    <ol className="kale-Steps">
      {analysis.steps.map(step => (
        <Row
          key={step.name}
          {...props}
          step={step}
          colour={colours.get(step.name)}
          edges={incoming.get(step.name) ?? []}
        />
      ))}
    </ol>
  );
}

interface RowProps extends PageProps {
  step: Step;
  edges: Edge[];
  colour: string | undefined;
}

function Row({ step, edges, colour, ...page }: RowProps) {
  const status = page.freshness.status(step.name);
  const selected = page.pipeline.selectedStep === step;
  const head = useRef<HTMLButtonElement>(null);
  const wasSelected = useRef(selected);
  useEffect(() => {
    if (selected && !wasSelected.current) {
      head.current?.scrollIntoView({ block: 'nearest' });
    }
    wasSelected.current = selected;
  }, [selected]);
  return (
    <li
      className="kale-Step"
      data-step={step.name}
      data-status={status}
      style={{ '--kale-step': colour } as React.CSSProperties}
    >
      <button
        ref={head}
        className="kale-Step-head"
        aria-expanded={selected}
        onClick={() => page.pipeline.select(selected ? null : { step: step.name })}
      >
        <StatusIcon status={status} />
        <span className="kale-Step-name" title={step.name}>
          {step.name}
        </span>
        <span className="kale-Step-outcome" title={explainStatus(page.freshness, step.name)}>
          {status
            ? describeStatus(page.freshness, step.name)
            : edges.length > 0 && `after ${edges.map(edge => edge.source).join(', ')}`}
        </span>
      </button>
      {selected && <Details {...page} hideTitle />}
    </li>
  );
}

/** What is shown in place of the steps when the notebook has none. */
export function NoSteps() {
  return (
    <Placeholder
      title="No steps yet"
      action={<CommandButton command="edit-tags">Tag the active cell</CommandButton>}
    >
      Write some code, and steps are suggested here. Or make a cell a step yourself: the cells below it join
      that step.
    </Placeholder>
  );
}
