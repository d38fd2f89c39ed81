/** The Sweeps tab, and its wide form in the main area, which has the results beside the form. */

import { PathExt } from '@jupyterlab/coreutils';
import { launchIcon } from '@jupyterlab/ui-components';
import React from 'react';

import type { Pipeline } from '../../state/pipeline';
import type { SweepsPage } from '../../state/sweeps';
import { Banner, CommandButton, LoadFailure, Placeholder } from '../../ui/components';
import { SavedWith } from '../../ui/fields';
import { POLL_MS, useLoaded, useRemote } from '../../ui/polling';
import { Messages } from '../messages';
import type { PageProps } from '../page-props';
import { AlgorithmForm } from './algorithm-form';
import { KatibPage } from './katib';
import { ObjectiveForm } from './objective-form';
import { PastSweeps } from './past-sweeps';
import { SweepResults } from './results';
import { SearchSpaceForm } from './search-space-form';

type Titles = [SweepsPage, string][];

const titlesWith = (results: string): Titles => [
  ['search', 'Set up'],
  ['results', results],
  ['katib', 'Katib'],
];

export function SweepsTab(props: PageProps) {
  return (
    <Controls {...props} titles={titlesWith('Results')} wide={false}>
      <SweepResults pipeline={props.pipeline} />
    </Controls>
  );
}

export function WideSweepsPage(props: PageProps) {
  return (
    <div className="kale-SweepPage">
      <aside aria-label="Search and sweeps">
        <h2>{PathExt.basename(props.pipeline.panel.context.localPath)}</h2>
        <Controls {...props} titles={titlesWith('Sweeps')} wide />
      </aside>
      <div className="kale-SweepPage-results">
        <Messages {...props} />
        <SweepResults pipeline={props.pipeline} />
      </div>
    </div>
  );
}

/** The page switch, the start button and the chosen page. `children` are shown on the results page. */
function Controls(props: React.PropsWithChildren<PageProps & { titles: Titles; wide: boolean }>) {
  const { pipeline, analysis, titles, wide, children } = props;
  const { sweeps } = pipeline;
  const { page, search, running } = sweeps;
  const startLabel = pipeline.feedback.pending.has('sweep') ? 'Starting…' : 'Start sweep';
  // Sweeps may have come from the command line meanwhile.
  useRemote(pipeline.isWatched ? sweeps.list : null, POLL_MS.idle);
  // An error is not shown here: the analysis meets the same one, and reports it.
  useLoaded(search.checks.load, null, analysis);
  return (
    <>
      <div className="kale-SweepTools">
        <div className="kale-Row">
          <div className="kale-Toggle" role="group" aria-label="Show">
            {titles.map(([name, title]) => (
              <button
                key={name}
                className="kale-Button"
                aria-pressed={name === page}
                onClick={() => sweeps.choose({ page: name })}
              >
                {title}
              </button>
            ))}
          </div>
          <span className="kale-mod-end" />
          {!wide && (
            <CommandButton command="open-sweeps" look="link" title="Open the sweeps wide">
              <launchIcon.react tag="span" width="16px" height="16px" />
            </CommandButton>
          )}
        </div>
        {page !== 'katib' && (
          <div className="kale-Actions">
            {/* One button, so that the focus stays on it when a sweep starts or ends. */}
            <CommandButton command={running ? 'cancel-sweep' : 'sweep'} look={running ? 'warn' : 'primary'}>
              {running ? 'Cancel sweep' : startLabel}
            </CommandButton>
          </div>
        )}
        {page === 'search' && !wide && <LoadFailure failure={sweeps.failure} isShown={false} />}
        {page !== 'results' && <SearchProblems pipeline={pipeline} />}
      </div>
      {page === 'search' && (
        <SavedWith.Provider value={pipeline.panel}>
          <SearchForm {...props} />
        </SavedWith.Provider>
      )}
      {page === 'katib' && <KatibPage pipeline={pipeline} />}
      {page === 'results' && (
        <>
          {children}
          <PastSweeps pipeline={pipeline} />
        </>
      )}
    </>
  );
}

/** The server's objections to the search's settings, and the values that all trials get. */
function SearchProblems({ pipeline: { sweeps } }: { pipeline: Pipeline }) {
  const { check, spaces } = sweeps.search;
  if (!check || !spaces.length) {
    return null;
  }
  const warnings = sweeps.page === 'katib' ? [] : [check.local_problem ?? '', ...check.notices];
  const values = Object.entries(sweeps.search.fixed()).map(([name, text]) => `${name}=${text}`);
  return (
    <>
      {check.problem && <Banner tone="error">{check.problem}</Banner>}
      {warnings.filter(Boolean).map(remark => (
        <Banner key={remark} tone="warning">
          {remark}
        </Banner>
      ))}
      {values.length > 0 && (
        <Banner tone="note">All trials get {values.join(', ')}, as set under Parameters.</Banner>
      )}
    </>
  );
}

function SearchForm({ pipeline: { sweeps }, analysis: { parameters } }: PageProps) {
  const { search } = sweeps;
  if (!parameters.length && !search.spaces.length) {
    return (
      <Placeholder
        title="Nothing to sweep"
        action={<CommandButton command="edit-tags">Tag the active cell</CommandButton>}
      >
        A sweep tries other values for the notebook's parameters. Put them in a cell, and tag it as
        parameters.
      </Placeholder>
    );
  }
  return (
    <>
      <SearchSpaceForm search={search} parameters={parameters} />
      {search.spaces.length ? (
        <>
          <ObjectiveForm search={search} />
          <AlgorithmForm search={search} />
        </>
      ) : (
        <p className="kale-Hint kale-mod-first">Tick the parameters to try other values for.</p>
      )}
    </>
  );
}
