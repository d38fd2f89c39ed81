/** The banners above a page: a lost connection, suggested steps, and the result of the last action. */

import React from 'react';

import type { Preview, Verdict } from '../protocol';
import type { Message } from '../state/feedback';
import type { Pipeline } from '../state/pipeline';
import { Banner, CellLink, CommandButton, LoadFailure } from '../ui/components';
import { formatDuration } from '../ui/format';
import { PackageContents, Submitted } from './kubeflow/package';
import type { PageProps } from './page-props';

export function Messages(props: PageProps) {
  const { pipeline } = props;
  const { analysisClient, runs } = pipeline;
  const { message } = pipeline.feedback;
  return (
    <>
      {analysisClient.failure || runs.disconnected ? (
        <Banner tone="error">
          <strong>Connection lost.</strong> What you see may be out of date. Kale keeps trying, and a run goes
          on.
        </Banner>
      ) : (
        <LoadFailure failure={runs.failure} isShown />
      )}
      {pipeline.feedback.pending.has('verify') && (
        <Banner tone="note">
          Running the notebook in a fresh kernel, then as a pipeline… Its outside effects (connections,
          database servers, programs) will happen twice, and up to three more times if the runs differ.
        </Banner>
      )}
      {pipeline.feedback.pending.has('submit') && <Banner tone="note">Compiling and uploading…</Banner>}
      {message && (
        <Banner tone={toneOf(message)} onClose={() => pipeline.feedback.show(null)}>
          <Content message={message} pipeline={pipeline} />
        </Banner>
      )}
      <Suggestion {...props} />
    </>
  );
}

function toneOf(message: Message): 'error' | 'warning' | 'success' | 'note' {
  if (message.kind === 'compiled' || message.kind === 'submitted') {
    return message.result.diagnostics.some(diagnostic => diagnostic.severity !== 'note')
      ? 'warning'
      : 'success';
  }
  if (message.kind === 'verdict') {
    const { same, caveats } = message.verdict;
    return same ? 'success' : caveats.length ? 'warning' : 'error';
  }
  return message.kind === 'error' ? 'error' : 'note';
}

function Content({ message, pipeline }: { message: Message; pipeline: Pipeline }) {
  switch (message.kind) {
    case 'compiled':
      return (
        <>
          Compiled to <code>{message.result.pipeline_package_path}</code>
          {`, for Kubeflow Pipelines ${message.result.needs_kfp} or later`}
          <PackageContents result={message.result} pipeline={pipeline} />
        </>
      );
    case 'submitted':
      return (
        <>
          {message.remarks?.map(remark => (
            <p key={remark}>{remark}</p>
          ))}
          <Submitted result={message.result} pipeline={pipeline} />
        </>
      );
    case 'verdict':
      return <VerdictView verdict={message.verdict} pipeline={pipeline} />;
    case 'preview':
      return <PreviewView preview={message.preview} />;
    case 'edited':
      return (
        <>
          Done: {message.text}.{' '}
          <CommandButton command="undo" look="link">
            Undo
          </CommandButton>
        </>
      );
    default:
      return message.text;
  }
}

function Suggestion({ pipeline, analysis }: PageProps) {
  const { analysisClient } = pipeline;
  if (!analysis.proposal) {
    return analysisClient.suggesting && analysis.suggested ? (
      <Banner tone="note" onClose={() => analysisClient.suggest(false)}>
        Nothing to suggest: every cell is in a step already.
      </Banner>
    ) : null;
  }
  return (
    <Banner tone="note">
      <strong>Suggested steps.</strong> They come from the headings and the data flow.{' '}
      {analysisClient.suggesting
        ? 'Nothing has been changed yet.'
        : 'Run them as they are, or keep them as tags.'}
      <div className="kale-Row">
        <button className="kale-Button" onClick={() => void pipeline.editor.applyProposal()}>
          Apply tags
        </button>
        {analysisClient.suggesting && (
          <button className="kale-Button" onClick={() => analysisClient.suggest(false)}>
            Discard
          </button>
        )}
      </div>
    </Banner>
  );
}

/** The result of Verify. */
function VerdictView({ verdict, pipeline }: { verdict: Verdict; pipeline: Pipeline }) {
  // The first notice is the one that was on show while the notebook ran.
  const remarks = [...verdict.caveats.map(caveat => caveat.message), ...verdict.notices.slice(1)];
  return (
    <>
      {verdict.caveats.length > 0 && (
        <>
          <strong>Cannot tell.</strong> The files of the two runs could not be kept apart or compared.{' '}
        </>
      )}
      <Comparison verdict={verdict} pipeline={pipeline} />
      {remarks.length > 0 && (
        <ul className="kale-Scrolling">
          {remarks.map(text => (
            <li key={text}>{text}</li>
          ))}
        </ul>
      )}
    </>
  );
}

/** The first difference that Verify found, or that there is none. */
function Comparison({ verdict, pipeline }: { verdict: Verdict; pipeline: Pipeline }) {
  const [first, ...others] = verdict.differences;
  if (!first) {
    return !verdict.same ? null : (
      <>
        <strong>Same.</strong> The pipeline gives what Run All gives.
        {verdict.unsteady.length > 0 && ' What differs from one kernel run to the next was not compared.'}
      </>
    );
  }
  return (
    <>
      <strong>
        {first.kind === 'failure' ? 'Failed' : 'Different'}
        {first.step && ` in ${first.step}`}.
      </strong>{' '}
      {first.message} <CellLink panel={pipeline.panel} cell={first.cell} line={null} />
      <pre className="kale-Text" tabIndex={0}>{`kernel:   ${first.kernel}\npipeline: ${first.pipeline}`}</pre>
      {others.length > 0 && `${others.length} more may follow from this one.`}
    </>
  );
}

/** The result of a dry run. */
function PreviewView({ preview: { steps, estimate, notices } }: { preview: Preview }) {
  const toRun = steps.filter(step => step.status !== 'cached');
  const time = estimate.untimed.length ? '' : `, in about ${formatDuration(estimate.seconds)}`;
  return (
    <>
      <strong>
        {toRun.length
          ? `Up to ${toRun.length} of ${steps.length} steps would run${time}.`
          : 'Every step is cached.'}
      </strong>
      <ul className="kale-Scrolling">
        {[
          ...notices,
          ...toRun.map(
            step => `${step.name} ${step.status}${step.status === 'runs' ? ':' : ''} ${step.reason}`,
          ),
        ].map(text => (
          <li key={text}>{text}</li>
        ))}
      </ul>
    </>
  );
}
