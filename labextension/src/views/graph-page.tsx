/** The page of the large graph. */

import { PathExt } from '@jupyterlab/coreutils';
import React from 'react';

import { Details } from './steps/details';
import type { PageProps } from '../ui/components';
import { Messages } from './messages';
import { Actions, RunSummary } from './runs/summary';
import { NoSteps } from './sidebar';
import { LazyGraph, Legend } from './steps/steps';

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
            const fitting = analysis.steps.filter(
              ({ name }) => value && name.toLowerCase().includes(value.toLowerCase()),
            );
            const found = fitting.find(({ name }) => name === value) ?? fitting[0];
            if (found) {
              pipeline.select({ step: found.name });
            }
          }}
        />
        <Actions pipeline={pipeline} />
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
