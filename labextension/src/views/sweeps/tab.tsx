/** The Sweeps tab, and the same in the main area, with the results beside the form. */

import { PathExt } from '@jupyterlab/coreutils';
import { launchIcon } from '@jupyterlab/ui-components';
import React, { useCallback, useEffect } from 'react';

import type { Pipeline } from '../../state/pipeline';
import type { SweepsPage } from '../../state/sweeps';
import { Banner, CommandButton, type PageProps, Placeholder } from '../../ui/components';
import { Messages } from '../messages';
import { POLL_MS, useRepeated } from '../../ui/polling';
import { Algorithm } from './algorithm-form';
import { KatibPage, PastSweeps } from './katib';
import { Objective } from './objective-form';
import { SweepResults } from './results';
import { Spaces } from './search-space-form';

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

export function WideSweeps(props: PageProps) {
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

function Controls(props: React.PropsWithChildren<PageProps & { titles: Titles; wide: boolean }>) {
  const { pipeline, analysis, titles, wide, children } = props;
  const { sweeps } = pipeline;
  const { page, search, running } = sweeps;
  const stored = JSON.stringify(search.stored);
  // Sweeps may have come from the command line meanwhile.
  const refresh = useCallback(() => sweeps.refresh(), [sweeps]);
  useEffect(() => void refresh(), [refresh]);
  useRepeated(refresh, pipeline.awake ? POLL_MS.idle : null);
  useEffect(() => void search.recheck(), [search, stored, analysis]);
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
              {running ? 'Cancel sweep' : pipeline.pending.has('sweep') ? 'Starting…' : 'Start sweep'}
            </CommandButton>
          </div>
        )}
        {page !== 'results' && <Findings pipeline={pipeline} />}
      </div>
      {page === 'search' && <SearchForm {...props} />}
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

function Findings({ pipeline: { sweeps } }: { pipeline: Pipeline }) {
  const { check, spaces, fixed } = sweeps.search;
  if (!check || !spaces.length) {
    return null;
  }
  const remarks = sweeps.page === 'katib' ? [] : [check.local_problem ?? '', ...check.notices];
  const values = Object.entries(fixed).map(([name, text]) => `${name}=${text}`);
  return (
    <>
      {check.problem && <Banner tone="error">{check.problem}</Banner>}
      {remarks.filter(Boolean).map(remark => (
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
      <Spaces search={search} parameters={parameters} />
      {search.spaces.length ? (
        <>
          <Objective search={search} />
          <Algorithm search={search} />
        </>
      ) : (
        <p className="kale-Hint kale-mod-first">Tick the parameters to try other values for.</p>
      )}
    </>
  );
}
