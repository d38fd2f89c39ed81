/** Gives a function that has `draw` called at the next frame, once, unless its owner is gone by then. */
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
