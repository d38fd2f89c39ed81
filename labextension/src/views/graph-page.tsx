/** The large graph's page in the main area, with the run and the selection beside it. */

import { PathExt } from '@jupyterlab/coreutils';
import React from 'react';

import { Messages } from './messages';
import type { PageProps } from './page-props';
import { RunButtons, RunSummary } from './runs/summary';
import { Details } from './steps/details';
import { LazyGraph, Legend, NoSteps } from './steps/steps';

export function GraphPage(props: PageProps) {
  const { pipeline, analysis } = props;
  if (!analysis.steps.length) {
    return (
      <>
        <Messages {...props} />
        <NoSteps />
      </>
    );
  }
  return (
    <div className="kale-GraphPage">
      <header>
        <h2>{PathExt.basename(pipeline.panel.context.localPath)}</h2>
        <Legend />
        <input
          className="kale-Input"
          type="search"
          aria-label="Find a step"
          placeholder="Find a step"
          onChange={({ target: { value } }) => {
            const matches = analysis.steps.filter(
              ({ name }) => value && name.toLowerCase().includes(value.toLowerCase()),
            );
            const found = matches.find(({ name }) => name === value) ?? matches[0];
            if (found) {
              pipeline.select({ step: found.name });
            }
          }}
        />
        <RunButtons pipeline={pipeline} />
      </header>
      <LazyGraph {...props} large />
      <aside aria-label="Run and selection">
        <Messages {...props} />
        <RunSummary {...props} />
        <Details {...props} />
      </aside>
    </div>
  );
}
