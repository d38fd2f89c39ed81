/** The small components that all views are built from. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { caretDownIcon, closeIcon } from '@jupyterlab/ui-components';
import type { CommandRegistry } from '@lumino/commands';
import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';
import React, {
  createContext,
  type PropsWithChildren,
  type ReactNode,
  useContext,
  useEffect,
  useState,
} from 'react';

import { describeLocation, revealCell } from '../notebook/navigation';
import { kaleIcon } from './icons';

export const CommandsContext = createContext<CommandRegistry | null>(null);

interface CommandProps {
  command: string;
  args?: ReadonlyPartialJSONObject;
  look?: 'primary' | 'warn' | 'link';
  title?: string;
  /** Whether each click of a double click counts. */
  repeatable?: boolean;
}

/** How long a button that has turned into another ignores clicks, which were aimed at what it was. */
const SETTLING_MS = 400;

/** A button that executes the command `kale-ext:<command>`, and is enabled when the command is. */
export function CommandButton(props: PropsWithChildren<CommandProps>) {
  const { command, args, look, title, repeatable, children } = props;
  const commands = useContext(CommandsContext);
  const id = `kale-ext:${command}`;
  const [settledId, setSettledId] = useState(id);
  useEffect(() => {
    const timer = window.setTimeout(() => setSettledId(id), SETTLING_MS);
    return () => {
      window.clearTimeout(timer);
      setSettledId('');
    };
  }, [id]);
  const isEnabled = () => id === settledId && commands?.isEnabled(id, args);
  return (
    <button
      className={look === 'link' ? 'kale-Link' : `kale-Button${look ? ` kale-mod-${look}` : ''}`}
      title={title}
      data-repeatable={repeatable}
      // Not `disabled`, which would drop the keyboard's focus while a request is under way.
      aria-disabled={!isEnabled()}
      onClick={() => {
        if (isEnabled()) {
          void commands?.execute(id, args);
        }
      }}
    >
      {children}
    </button>
  );
}

/** A collapsible section with a heading. */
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

/** What fills a view that has nothing to show, and says why. */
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

/** Says why something could not be loaded. `isShown`: what was loaded before is still on show. */
export function LoadFailure({ failure, isShown }: { failure: string | null; isShown: boolean }) {
  return (
    failure && (
      <Banner tone="error">
        {failure} {isShown && 'What you see may be out of date. '}Kale keeps trying.
      </Banner>
    )
  );
}

/** What stands above a loaded list: `children` if it is known to be empty, or that it is not known. */
export function ListHint(props: PropsWithChildren<{ remote: { failure: string | null }; count?: number }>) {
  const { remote, count, children } = props;
  if (remote.failure) {
    return <p className="kale-Hint">{count ? 'As last seen:' : 'The list could not be loaded.'}</p>;
  }
  return !count && <p className="kale-Hint">{count === 0 ? children : 'Loading…'}</p>;
}

/** A link to a line of a cell. It renders nothing if the cell is not there. */
export function CellLink(props: { panel: NotebookPanel; cell: string | null; line: number | null }) {
  const { panel, cell, line } = props;
  const location = cell && describeLocation(panel, cell, line);
  return cell && location ? (
    <button className="kale-Link" onClick={() => void revealCell(panel, cell, line)}>
      {location}
    </button>
  ) : null;
}

/** A link that opens in a new tab, such as one to Kubeflow's dashboard. */
export function ExternalLink({ href, children }: PropsWithChildren<{ href: string }>) {
  return (
    <a className="kale-Link" href={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}
