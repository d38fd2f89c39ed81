/**
 * Pan and zoom for the graph. It is a scrolling box, so scroll bars, touch and the keyboard work as they do
 * anywhere.
 */

import React, { type PropsWithChildren, useEffect, useLayoutEffect, useRef, useState } from 'react';

import type { Point } from './layout';

interface Props {
  left: number;
  width: number;
  height: number;
  /** The point that is scrolled into view when it changes. */
  focus: Point | undefined;
  /** The point that is centred at first, if the drawing is wider than its box. */
  start: Point | undefined;
  large: boolean;
}

const MIN_SCALE = 0.005;
const MAX_SCALE = 3;
const MIN_LEGIBLE_SCALE = 0.62;
const MIN_DRAG_PX = 4;

export function Viewport({ left, width, height, focus, start, large, children }: PropsWithChildren<Props>) {
  const box = useRef<HTMLDivElement>(null);
  const [boxSize, setBoxSize] = useState({ x: 0, y: 0 });
  const [userScale, setUserScale] = useState<number | null>(null);
  const fitsWidth = boxSize.x / width;
  const fitsAll = Math.min(fitsWidth, boxSize.y / height);
  const defaultScale =
    large && fitsAll >= 0.8 ? Math.min(fitsAll, 1.3) : Math.min(Math.max(fitsWidth, MIN_LEGIBLE_SCALE), 1);
  const scale = userScale ?? defaultScale;

  useLayoutEffect(() => {
    const node = box.current;
    if (!node) {
      return;
    }
    // Room for the scroll bars is always taken off, or else each would come and go with the other.
    const measure = () => setBoxSize({ x: node.offsetWidth - 16, y: node.offsetHeight - 16 });
    const observer = new ResizeObserver(measure);
    observer.observe(node);
    measure();
    return () => observer.disconnect();
  }, []);

  /** A point of the drawing that is to stay at a place in the box. */
  const anchor = useRef<{ point: Point; at: Point } | null>(null);
  const origin = (node: HTMLElement): Point => {
    const outer = node.getBoundingClientRect();
    const inner = node.firstElementChild?.getBoundingClientRect();
    return { x: (inner?.left ?? 0) - outer.left, y: (inner?.top ?? 0) - outer.top };
  };
  const zoom = (factor: number, at = { x: boxSize.x / 2, y: boxSize.y / 2 }) => {
    const { x, y } = box.current ? origin(box.current) : at;
    anchor.current = { point: { x: (at.x - x) / scale, y: (at.y - y) / scale }, at };
    setUserScale(Math.min(Math.max(scale * factor, MIN_SCALE), MAX_SCALE));
  };
  useLayoutEffect(() => {
    if (box.current && anchor.current) {
      const { point, at } = anchor.current;
      const { x, y } = origin(box.current);
      box.current.scrollBy(x + point.x * scale - at.x, y + point.y * scale - at.y);
    }
    anchor.current = null;
  }, [scale]);

  const hasStarted = useRef(false);
  useLayoutEffect(() => {
    if (box.current && start && boxSize.x > 0 && !hasStarted.current) {
      hasStarted.current = true;
      box.current.scrollLeft = (start.x - left) * scale - boxSize.x / 2;
    }
  });

  const focusX = focus && focus.x - left;
  const focusY = focus?.y;
  const isMeasured = boxSize.x > 0;
  useEffect(() => {
    const node = box.current;
    const drawnWidth = node?.firstElementChild?.getBoundingClientRect().width ?? 0;
    if (node && isMeasured && focusX !== undefined && focusY !== undefined) {
      const { x, y } = origin(node);
      const drawnScale = drawnWidth / width;
      const distanceToScroll = (position: number, extent: number) =>
        position < 24 || position > extent - 24 ? position - extent / 2 : 0;
      node.scrollBy(
        distanceToScroll(x + focusX * drawnScale, node.clientWidth),
        distanceToScroll(y + focusY * drawnScale, node.clientHeight),
      );
    }
  }, [focusX, focusY, isMeasured, width]);

  useEffect(() => {
    const node = box.current;
    // The listener is not added through React, whose listeners are passive and cannot keep the page from
    // zooming.
    const onWheel = (event: WheelEvent) => {
      if (node && (event.ctrlKey || event.metaKey)) {
        event.preventDefault();
        const corner = node.getBoundingClientRect();
        zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 160), {
          x: event.clientX - corner.left,
          y: event.clientY - corner.top,
        });
      }
    };
    node?.addEventListener('wheel', onWheel, { passive: false });
    return () => node?.removeEventListener('wheel', onWheel);
  });

  const lastPointer = useRef<Point | null>(null);
  const onPointerMove = (event: React.PointerEvent<HTMLDivElement>) => {
    const from = lastPointer.current;
    const node = event.currentTarget;
    const moved = from && { x: from.x - event.clientX, y: from.y - event.clientY };
    if (
      moved &&
      event.buttons === 1 &&
      (node.hasPointerCapture(event.pointerId) || Math.hypot(moved.x, moved.y) > MIN_DRAG_PX)
    ) {
      node.setPointerCapture(event.pointerId);
      node.scrollBy(moved.x, moved.y);
      lastPointer.current = { x: event.clientX, y: event.clientY };
    }
  };
  const controls = [
    { label: 'Zoom in', keys: '+=', text: '+', act: () => zoom(1.25) },
    { label: 'Zoom out', keys: '-', text: '−', act: () => zoom(0.8) },
    {
      label: 'Fit all steps',
      keys: '',
      text: 'Fit',
      act: () => setUserScale(Math.min(Math.max(fitsAll, MIN_SCALE), 1.3)),
    },
    {
      label: 'Reset the zoom',
      keys: '0',
      text: `${Math.round(scale * 100)}%`,
      act: () => setUserScale(null),
    },
  ];

  return (
    <div className="kale-Viewport" data-large={large}>
      <div
        ref={box}
        className="kale-Viewport-box"
        onPointerDown={event => {
          const onDrawing =
            event.pointerType === 'mouse' &&
            (event.target !== event.currentTarget ||
              (event.nativeEvent.offsetX < event.currentTarget.clientWidth &&
                event.nativeEvent.offsetY < event.currentTarget.clientHeight));
          lastPointer.current = onDrawing ? { x: event.clientX, y: event.clientY } : null;
        }}
        onPointerUp={() => (lastPointer.current = null)}
        onPointerMove={onPointerMove}
        onKeyDown={event => {
          if (large && !event.ctrlKey && !event.metaKey) {
            controls.find(({ keys }) => keys.includes(event.key))?.act();
          }
        }}
      >
        <svg
          role="group"
          aria-label="Steps and edges"
          width={width * scale}
          height={height * scale}
          viewBox={`${left} 0 ${width} ${height}`}
        >
          {children}
        </svg>
      </div>
      {large && (
        <div className="kale-Viewport-controls">
          {controls.map(({ label, text, act }) => (
            <button
              key={label}
              className="kale-Button"
              data-repeatable
              aria-label={label}
              title={label}
              onClick={act}
            >
              {text}
            </button>
          ))}
        </div>
      )}
    </div>
  );
}
