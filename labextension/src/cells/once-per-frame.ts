/**
 * Returns a function that schedules one call of `draw` for the next frame. It is skipped if `owner` is
 * disposed by then.
 */
export function oncePerFrame(owner: () => { isDisposed: boolean }, draw: () => void): () => void {
  let frame = 0;
  return () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      if (!owner().isDisposed) {
        draw();
      }
    });
  };
}
