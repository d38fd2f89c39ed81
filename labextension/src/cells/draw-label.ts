/** One cell's label. It is updated in place: a press selects the cell, and a new button would miss the release. */

import { h, VirtualDOM } from '@lumino/virtualdom';

import type { CellView, Diagnostic, Failure, Fix } from '../protocol';

export interface Face {
  text: string;
  /** Whether the cell starts something, only goes on with it, or would start it if a suggestion were applied. */
  mode: 'starts' | 'continues' | 'proposed';
  notes: string[];
  /** Of the notebook that the cell refers to. */
  path: string;
  colour: string | null;
  selected: boolean;
  problems: Diagnostic[];
  failure: Failure | null;
}

interface Actions {
  edit: () => void;
  goTo: (cell: string | null, line: number) => void;
  /** Null unless the cell is in a referenced notebook. */
  describe: (cell: string | null, line: number | null) => string | null;
  open: (path: string) => void;
  fix: (fix: Fix) => void;
}

const ROLES: Record<CellView['role'], string> = {
  step: 'step',
  imports: 'imports',
  functions: 'functions',
  parameters: 'parameters',
  metrics: 'metrics',
  preamble: 'untagged',
  skip: 'skipped',
  notebook: 'notebook',
};
const MAX_PROBLEMS = 3;

export function describeCell({ role, step, tagged, proposed, prev, options, path }: CellView) {
  const notes = [
    proposed && 'suggested',
    prev.length > 0 && `after ${prev.join(', ')}`,
    ...Object.entries(options?.limits ?? {}).map(([name, amount]) => `${name} ${amount}`),
    options?.group && `group ${options.group}`,
    options?.cache === false && 'not cached',
    !!options?.retries && `retry ${options.retries}`,
  ];
  return {
    text: role === 'notebook' ? `notebook ${step}` : (role === 'step' && step) || ROLES[role],
    path: role === 'notebook' ? path : '',
    mode: proposed ? 'proposed' : tagged ? 'starts' : 'continues',
    notes: (role === 'skip' ? [] : notes).filter(note => typeof note === 'string'),
  } as const;
}

/** Problems go below the editor, so that the line being typed does not move as they come and go. */
export function drawLabel(node: HTMLElement, below: HTMLElement, face: Face, actions: Actions): void {
  const hasFocus = () => node.contains(document.activeElement) || below.contains(document.activeElement);
  const hadFocus = hasFocus();
  node.classList.add('kale-CellLabel');
  // On the cell, as its editor's edge takes the colour too.
  node.parentElement?.style.setProperty('--kale-step', face.colour ?? 'var(--jp-border-color0)');
  node.dataset.mode = face.mode;
  node.dataset.selected = String(face.selected);
  const name = h.button(
    {
      className: 'kale-CellLabel-name',
      title: `${face.text}: click to edit this cell's tags`,
      'aria-label': `${face.text}${face.mode === 'continues' ? ', continued' : ''}: edit tags`,
      onclick: actions.edit,
    },
    face.text,
  );
  const head = h.div(
    { className: 'kale-CellLabel-head' },
    name,
    face.path ? link(face.path, () => actions.open(face.path)) : null,
    h.span({ className: 'kale-mod-quiet' }, face.notes.join(' · ')),
  );
  const more = face.problems.length - MAX_PROBLEMS;
  const marks = [
    ...face.problems
      .slice(0, MAX_PROBLEMS)
      .map(found => markOf(found.severity, found.severity, found, actions)),
    ...(more > 0 ? [h.div({ className: 'kale-mod-quiet' }, `${more} more in the sidebar`)] : []),
    ...(face.failure ? [markOf('error', 'run failed', face.failure, actions)] : []),
  ];
  VirtualDOM.render(head, node);
  below.classList.add('kale-CellMarks');
  VirtualDOM.render(marks, below);
  if (hadFocus && !hasFocus()) {
    node.querySelector('button')?.focus({ preventScroll: true });
  }
}

function markOf(tone: string, word: string, found: Diagnostic | Failure, actions: Actions) {
  const { message, cell, line } = found;
  const fix = 'fix' in found ? found.fix : null;
  const where = actions.describe(cell, line) ?? (line ? `line ${line}` : null);
  return h.div(
    { className: 'kale-Mark', dataset: { tone } },
    h.button(
      { className: 'kale-Mark-place', onclick: () => actions.goTo(cell, line ?? 1) },
      where ? `${word}, ${where}` : word,
    ),
    h.span({ className: 'kale-Mark-text', title: message }, message),
    fix && link(fix.title, () => actions.fix(fix)),
  );
}

function link(text: string, onclick: () => void) {
  return h.button({ className: 'kale-Link', onclick }, text);
}
