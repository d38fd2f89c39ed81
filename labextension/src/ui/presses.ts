/** Makes a click do what the user aimed at: once, and on the control that was under the pointer. */

const CONTROLS = '.kale-Panel :is(button, a, label, summary, tr, svg)';
/** Our buttons, less those that are meant to be clicked in quick succession. */
const BUTTONS = 'button[class*="kale-"]:not([data-repeatable]), [data-command^="kale-ext:"]';
/** After this long a press counts as over, in case its end is never reported. */
const MAX_PRESS_MS = 5000;

let press: Promise<void> | null = null;

/**
 * A promise of the end of the press on one of our controls, or null if none is pressed. A redraw must wait
 * for it: if the control moved or changed before the release, the click would be lost.
 */
export function currentPress(): Promise<void> | null {
  return press;
}

/**
 * Track presses, and drop the second click of a double click on our buttons, wherever that lands: the first
 * may have turned Run into Cancel, or moved another control under the pointer.
 */
export function guardPresses(): void {
  let beganOnButton = false;
  const isOn = ({ target }: Event, selector: string) =>
    target instanceof Element && !!target.closest(selector);
  const dropIfRepeated = (event: MouseEvent) => {
    if (beganOnButton && event.detail > 1) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  const onMouseDown = (event: MouseEvent) => {
    if (event.detail <= 1) {
      beganOnButton = isOn(event, BUTTONS);
    }
    if (event.button === 0 && isOn(event, CONTROLS)) {
      press ??= new Promise<void>(resolve => {
        // The timer lets the click come first.
        window.addEventListener('mouseup', () => window.setTimeout(resolve), { capture: true, once: true });
        window.setTimeout(resolve, MAX_PRESS_MS);
      }).then(() => void (press = null));
    }
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.repeat && event.key === 'Enter' && isOn(event, BUTTONS)) {
      event.preventDefault();
    }
  };
  window.addEventListener('mousedown', onMouseDown, true);
  window.addEventListener('keydown', onKeyDown, true);
  for (const type of ['mousedown', 'click', 'dblclick'] as const) {
    window.addEventListener(type, dropIfRepeated, true);
  }
}
