/** Why a run failed, shown on the step where the failure began and on the steps that it affected. */

import React, { type PropsWithChildren } from 'react';

import type { Cause, Diagnosis } from '../../protocol';
import { CellLink } from '../../ui/components';
import type { PageProps } from '../page-props';

export function StepDiagnosis(props: PageProps & { step: string }) {
  const { freshness, step } = props;
  if (!freshness.isMended) {
    return <DiagnosisOfStep {...props} />;
  }
  return (
    freshness.record(step)?.error && (
      <details className="kale-Disclosure">
        <summary>Why it failed before the edit</summary>
        <DiagnosisOfStep {...props} />
      </details>
    )
  );
}

function DiagnosisOfStep({ step, ...page }: PageProps & { step: string }) {
  const { reports, runs } = page.pipeline;
  const { diagnosis, diagnosisError } = reports;
  const hasFailed = page.freshness.record(step)?.status === 'failed' && runs.run?.status === 'failed';
  if (!diagnosis) {
    return hasFailed ? (
      <p className="kale-mod-quiet" role="status">
        {diagnosisError ? `There is no diagnosis. ${diagnosisError} ` : 'Looking for the cause…'}
        {diagnosisError && (
          <button className="kale-Link" onClick={() => reports.refresh()}>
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
      <UpstreamCause {...page} step={step} diagnosis={diagnosis} />
    ) : null;
  }
  return (
    <DiagnosisBox>
      {causes.map((cause, index) => (
        <CauseView key={index} {...page} cause={cause} />
      ))}
      {unexplained.map(({ cell, line, message, traceback }, index) => (
        <div key={index}>
          <strong>No known cause fits this failure.</strong>
          <p>{message}</p>
          <CellLink panel={page.pipeline.panel} cell={page.freshness.currentCellId(cell)} line={line} />
          {traceback && (
            <pre className="kale-Text" tabIndex={0}>
              {traceback}
            </pre>
          )}
        </div>
      ))}
      <Changes diagnosis={diagnosis} />
    </DiagnosisBox>
  );
}

/** Links to the steps where the failure began, and shows the causes that belong to no step. */
export function RunDiagnosis(page: PageProps) {
  const { diagnosis } = page.pipeline.reports;
  if (!diagnosis) {
    return null;
  }
  const isStep = (name: string | null) => page.analysis.steps.some(step => step.name === name);
  const originSteps = stepNames([...diagnosis.causes, ...(diagnosis.unexplained ?? [])]).filter(isStep);
  const outsideSteps = diagnosis.causes.filter(cause => !isStep(cause.step));
  const isUnknown = !originSteps.length && !outsideSteps.length;
  return (
    <>
      {originSteps.length > 0 && (
        <div className="kale-Run-notice">
          See why in <StepLinks {...page} names={originSteps} />.
        </div>
      )}
      {!originSteps.length || outsideSteps.length ? (
        <DiagnosisBox>
          {isUnknown && <strong>No known cause fits this failure.</strong>}
          {outsideSteps.map((cause, index) => (
            <CauseView key={index} {...page} cause={cause} />
          ))}
          <Changes diagnosis={diagnosis} />
        </DiagnosisBox>
      ) : null}
    </>
  );
}

function DiagnosisBox({ children }: PropsWithChildren) {
  return (
    <div className="kale-Diagnosis" role="group" aria-label="Diagnosis">
      {children}
    </div>
  );
}

function CauseView({ cause, pipeline, freshness }: PageProps & { cause: Cause }) {
  const { evidence, chain } = cause;
  const effects = chain.filter(({ code, step }) => code !== cause.code || step !== cause.step);
  return (
    <div data-cause={cause.code}>
      <h5>Cause</h5>
      <p>{cause.message}</p>
      <p>
        <CellLink panel={pipeline.panel} cell={freshness.currentCellId(cause.cell)} line={cause.line} />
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

/** What has changed since the last good run, and the diagnosis's notes. */
function Changes({ diagnosis: { changes = [], last_good_run, notices = [] } }: { diagnosis: Diagnosis }) {
  const messages = changes.length ? changes.map(change => change.message) : ['No change was found.'];
  return (
    <>
      {last_good_run && <List title="Since the last good run" items={messages} />}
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

/** For a step that another's failure affected, links to where that failure began. */
function UpstreamCause({ step, diagnosis, ...page }: PageProps & { step: string; diagnosis: Diagnosis }) {
  const ancestors = new Set([step]);
  for (const name of ancestors) {
    for (const { source, target } of page.analysis.edges) {
      if (target === name) {
        ancestors.add(source);
      }
    }
  }
  // Of several causes, prefer those whose chain names this step, and then those upstream of it.
  const all = [...diagnosis.causes, ...(diagnosis.unexplained ?? [])];
  const named = diagnosis.causes.filter(cause => cause.chain?.some(effect => effect.step === step));
  const upstream = all.filter(found => ancestors.has(found.step ?? ''));
  const origins = [named, upstream].find(found => found.length) ?? all;
  const names = stepNames(origins);
  return (
    <DiagnosisBox>
      <p>
        The trouble began {names.length ? 'in ' : 'outside the steps'}
        <StepLinks {...page} names={names} />.
      </p>
      <p className="kale-mod-quiet">{origins[0]?.message}</p>
    </DiagnosisBox>
  );
}

function stepNames(found: { step: string | null }[]): string[] {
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
