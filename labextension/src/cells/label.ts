/** One cell's label, in plain DOM: there may be hundreds. */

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
const MOST_PROBLEMS = 3;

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
  const hadFocus = node.contains(document.activeElement) || below.contains(document.activeElement);
  node.classList.add('kale-CellLabel');
  // On the cell, as its editor's edge takes the colour too.
  node.parentElement?.style.setProperty('--kale-step', face.colour ?? 'var(--jp-border-color0)');
  node.dataset.mode = face.mode;
  node.dataset.selected = String(face.selected);
  const name = button('kale-CellLabel-name', face.text, actions.edit);
  name.title = `${face.text}: click to edit this cell's tags`;
  name.setAttribute('aria-label', `${face.text}${face.mode === 'continues' ? ', continued' : ''}: edit tags`);
  const head = element(
    'div',
    'kale-CellLabel-head',
    name,
    ...(face.path ? [button('kale-Link', face.path, () => actions.open(face.path))] : []),
    element('span', 'kale-mod-quiet', face.notes.join(' · ')),
  );

  const marks = face.problems.slice(0, MOST_PROBLEMS).map(problem => {
    const { severity, fix } = problem;
    const mark = markOf(severity, severity, problem, actions);
    mark.append(...(fix ? [button('kale-Link', fix.title, () => actions.fix(fix))] : []));
    return mark;
  });
  if (face.problems.length > MOST_PROBLEMS) {
    marks.push(
      element('div', 'kale-mod-quiet', `${face.problems.length - MOST_PROBLEMS} more in the sidebar`),
    );
  }
  if (face.failure) {
    marks.push(markOf('error', 'run failed', face.failure, actions));
  }
  node.replaceChildren(head);
  below.classList.add('kale-CellMarks');
  below.replaceChildren(...marks);
  if (hadFocus) {
    name.focus({ preventScroll: true });
  }
}

function markOf(tone: string, word: string, { message, cell, line }: Diagnostic | Failure, actions: Actions) {
  const where = actions.describe(cell, line) ?? (line ? `line ${line}` : null);
  const place = button('kale-Mark-place', where ? `${word}, ${where}` : word, () =>
    actions.goTo(cell, line ?? 1),
  );
  const text = element('span', 'kale-Mark-text', message);
  text.title = message;
  const mark = element('div', 'kale-Mark', place, text);
  mark.dataset.tone = tone;
  return mark;
}

function element(tag: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function button(className: string, text: string, onclick: () => void): HTMLElement {
  return Object.assign(element('button', className, text), { onclick });
}
