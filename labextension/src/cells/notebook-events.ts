/** Divides the keys between a control of ours inside a cell, and JupyterLab's shortcuts. */

const TEXT_EDITING_KEYS = /^([acvxyz]|Arrow.*|Backspace|Delete|Home|End)$/i;

/** The keys that press a button. */
export function isButtonKey({ key, ctrlKey, metaKey, altKey, shiftKey }: KeyboardEvent): boolean {
  return (key === 'Enter' || key === ' ') && !(ctrlKey || metaKey || altKey || shiftKey);
}

/** The keys that fill in a form: all without Ctrl or Cmd, and those that edit text. */
export function isFormKey(event: KeyboardEvent): boolean {
  const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState('AltGraph');
  return !isCommand || TEXT_EDITING_KEYS.test(event.key);
}

/**
 * Keep from the notebook the keys that a node needs, and a press, which would start a selection. All other
 * shortcuts, such as the one to save, work as anywhere in the cell.
 */
export function keepEvents(node: HTMLElement, needsKey: (event: KeyboardEvent) => boolean): void {
  node.addEventListener('keydown', event => {
    if (needsKey(event)) {
      event.stopPropagation();
    }
  });
  for (const type of ['mousedown', 'dblclick']) {
    node.addEventListener(type, event => event.stopPropagation());
  }
}
