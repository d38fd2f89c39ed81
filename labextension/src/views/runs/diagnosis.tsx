/** Why a run failed: on the step where the trouble began, and on those that followed from it. */

import React, { type PropsWithChildren } from 'react';

import type { Cause, Diagnosis } from '../../protocol';
import { type PageProps, PlaceLink } from '../../ui/components';

export function StepDiagnosis({ step, ...page }: PageProps & { step: string }) {
  const { insight, runner } = page.pipeline;
  const { diagnosis, refusal } = insight;
  const hasFailed = page.standing.record(step)?.status === 'failed' && runner.run?.status === 'failed';
  if (!diagnosis) {
    return hasFailed ? (
      <p className="kale-mod-quiet" role="status">
        {refusal ? `There is no diagnosis. ${refusal} ` : 'Looking for the cause…'}
        {refusal && (
          <button className="kale-Link" onClick={() => insight.ask()}>
            Try again
          </button>
        )}
      </p>
    ) : null;
  }
  const causes = diagnosis.causes.filter(cause => cause.step === step);
  const unexplained = diagnosis.unexplained?.filter(failure => failure.step === step) ?? [];
  if (!causes.length && !unexplained.length) {
    return hasFailed || diagnosis.affected.includes(step) ? (
      <Origins {...page} step={step} diagnosis={diagnosis} />
    ) : null;
  }
  return (
    <Findings>
      {causes.map((cause, index) => (
        <CauseView key={index} {...page} cause={cause} />
      ))}
      {unexplained.map(({ cell, line, message, traceback }, index) => (
        <div key={index}>
          <strong>No known cause fits this failure.</strong>
          <p>{message}</p>
          <PlaceLink panel={page.pipeline.panel} cell={page.standing.cellNow(cell)} line={line} />
          {traceback && (
            <pre className="kale-Text" tabIndex={0}>
              {traceback}
            </pre>
          )}
        </div>
      ))}
      <Changes diagnosis={diagnosis} />
    </Findings>
  );
}

/** Leads to the steps where the trouble began, and shows the causes that have no step to stand on. */
export function RunDiagnosis(page: PageProps) {
  const { diagnosis } = page.pipeline.insight;
  if (!diagnosis) {
    return null;
  }
  const isStep = (name: string | null) => page.analysis.steps.some(step => step.name === name);
  const began = stepsOf([...diagnosis.causes, ...(diagnosis.unexplained ?? [])]).filter(isStep);
  const homeless = diagnosis.causes.filter(cause => !isStep(cause.step));
  const isUnknown = !began.length && !homeless.length;
  return (
    <>
      {began.length > 0 && (
        <div className="kale-Run-notice">
          See why in <StepLinks {...page} names={began} />.
        </div>
      )}
      {!began.length || homeless.length ? (
        <Findings>
          {isUnknown && <strong>No known cause fits this failure.</strong>}
          {homeless.map((cause, index) => (
            <CauseView key={index} {...page} cause={cause} />
          ))}
          <Changes diagnosis={diagnosis} />
        </Findings>
      ) : null}
    </>
  );
}

function Findings({ children }: PropsWithChildren) {
  return (
    <div className="kale-Diagnosis" role="group" aria-label="Diagnosis">
      {children}
    </div>
  );
}

function CauseView({ cause, pipeline, standing }: PageProps & { cause: Cause }) {
  const { evidence, chain } = cause;
  const effects = chain.filter(({ code, step }) => code !== cause.code || step !== cause.step);
  return (
    <div data-cause={cause.code}>
      <h5>Cause</h5>
      <p>{cause.message}</p>
      <p>
        <PlaceLink panel={pipeline.panel} cell={standing.cellNow(cause.cell)} line={cause.line} />
      </p>
      {cause.source && <code className="kale-Text">{cause.source}</code>}
      <h5>Remedy</h5>
      <p>
        {cause.remedy.split(/`([^`]+)`/).map((text, at) => (at % 2 ? <code key={at}>{text}</code> : text))}
      </p>
      <List title="Evidence" items={evidence} />
      <List
        title="It led to"
        items={effects.map(({ step, message }) => (step ? `${step}: ${message}` : message))}
      />
    </div>
  );
}

function Changes({ diagnosis: { changes = [], last_good_run, notices = [] } }: { diagnosis: Diagnosis }) {
  const told = changes.length ? changes.map(change => change.message) : ['No change was found.'];
  return (
    <>
      {last_good_run && <List title="Since the last good run" items={told} />}
      <List title="Notes" items={notices} />
    </>
  );
}

function List({ title, items }: { title: string; items: string[] }) {
  return (
    items.length > 0 && (
      <div>
        <h5>{title}</h5>
        <ul className="kale-Scrolling">
          {items.map((text, index) => (
            <li key={index}>{text}</li>
          ))}
        </ul>
      </div>
    )
  );
}

function Origins({ step, diagnosis, ...page }: PageProps & { step: string; diagnosis: Diagnosis }) {
  const above = new Set([step]);
  for (const name of above) {
    page.analysis.edges.forEach(({ source, target }) => target === name && above.add(source));
  }
  // With several causes, those whose chain names this step, else those upstream of it.
  const all = [...diagnosis.causes, ...(diagnosis.unexplained ?? [])];
  const named = diagnosis.causes.filter(cause => cause.chain?.some(effect => effect.step === step));
  const upstream = all.filter(found => above.has(found.step ?? ''));
  const origins = [named, upstream].find(found => found.length) ?? all;
  const names = stepsOf(origins);
  return (
    <Findings>
      <p>
        The trouble began {names.length ? 'in ' : 'outside the steps'}
        <StepLinks {...page} names={names} />.
      </p>
      <p className="kale-mod-quiet">{origins[0]?.message}</p>
    </Findings>
  );
}

function stepsOf(found: { step: string | null }[]): string[] {
  return [...new Set(found.flatMap(({ step }) => step ?? []))];
}

function StepLinks({ names, pipeline, analysis }: PageProps & { names: string[] }) {
  return names.map((name, index) => (
    <span key={name}>
      {index > 0 && ', '}
      {analysis.steps.some(step => step.name === name) ? (
        <button className="kale-Link" onClick={() => pipeline.select({ step: name })}>
          {name}
        </button>
      ) : (
        name
      )}
    </span>
  ));
}
