/** The boxes that the sidebar is built from. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { caretDownIcon, closeIcon } from '@jupyterlab/ui-components';
import type { CommandRegistry } from '@lumino/commands';
import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';
import React, { createContext, type PropsWithChildren, type ReactNode, useContext } from 'react';

import { kaleIcon } from './icons';
import { describePlace, reveal } from '../notebook/content';
import type { Inspection } from '../protocol';
import type { Pipeline } from '../state/pipeline';
import type { Standing } from '../state/run-freshness';

export interface PageProps {
  pipeline: Pipeline;
  analysis: Inspection;
  standing: Standing;
}

export const CommandsContext = createContext<CommandRegistry | null>(null);

interface CommandProps {
  command: string;
  args?: ReadonlyPartialJSONObject;
  look?: 'primary' | 'warn' | 'link';
  title?: string;
}

export function CommandButton({ command, args, look, title, children }: PropsWithChildren<CommandProps>) {
  const commands = useContext(CommandsContext);
  const id = `kale:${command}`;
  return (
    <button
      className={look === 'link' ? 'kale-Link' : `kale-Button${look ? ` kale-mod-${look}` : ''}`}
      title={title}
      // Not `disabled`, which would drop the keyboard's focus while a request is under way.
      aria-disabled={!commands?.isEnabled(id, args)}
      onClick={() => commands?.isEnabled(id, args) && void commands.execute(id, args)}
    >
      {children}
    </button>
  );
}

export function Section(props: PropsWithChildren<{ title: string; count?: number }>) {
  return (
    <details className="kale-Section" aria-label={props.title} open>
      <summary>
        <caretDownIcon.react tag="span" className="kale-Section-caret" />
        <h3>{props.title}</h3>
        <span className="kale-Section-count">{props.count}</span>
      </summary>
      {props.children}
    </details>
  );
}

export function Placeholder(
  props: PropsWithChildren<{ title: string; action?: ReactNode; alert?: boolean }>,
) {
  return (
    <div className="kale-Placeholder" role={props.alert ? 'alert' : undefined}>
      <kaleIcon.react width="40px" />
      <h3>{props.title}</h3>
      <p>{props.children}</p>
      {props.action}
    </div>
  );
}

export function Banner(
  props: PropsWithChildren<{ tone: 'error' | 'warning' | 'success' | 'note'; onClose?: () => void }>,
) {
  return (
    <div className="kale-Banner" data-tone={props.tone} role={props.tone === 'error' ? 'alert' : 'status'}>
      <div className="kale-Banner-body">{props.children}</div>
      {props.onClose && (
        <button className="kale-IconButton" aria-label="Dismiss" title="Dismiss" onClick={props.onClose}>
          <closeIcon.react tag="span" />
        </button>
      )}
    </div>
  );
}

/** Leads to a line of the notebook. Shows nothing if there is no such place. */
export function PlaceLink(props: { panel: NotebookPanel; cell: string | null; line: number | null }) {
  const { panel, cell, line } = props;
  const place = cell && describePlace(panel, cell, line);
  return cell && place ? (
    <button className="kale-Link" onClick={() => void reveal(panel, cell, line)}>
      {place}
    </button>
  ) : null;
}
