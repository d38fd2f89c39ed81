/** Pan and zoom, on a scrolling box, so that scroll bars, touch and the keyboard work as they do anywhere. */

import React, { type PropsWithChildren, useEffect, useLayoutEffect, useRef, useState } from 'react';

import type { Point } from './layout';

interface Props {
  left: number;
  width: number;
  height: number;
  /** Brought into view when it changes. */
  focus: Point | undefined;
  /** In the middle at first, if the drawing is wider than its box. */
  start: Point | undefined;
  large: boolean;
}

const SMALLEST = 0.005;
const LARGEST = 3;
const LEAST_LEGIBLE = 0.62;
const DRAG_FROM_PX = 4;

export function Viewport({ left, width, height, focus, start, large, children }: PropsWithChildren<Props>) {
  const box = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState({ x: 0, y: 0 });
  const [chosen, setChosen] = useState<number | null>(null);
  const fitsWidth = room.x / width;
  const fitsAll = Math.min(fitsWidth, room.y / height);
  const natural =
    large && fitsAll >= 0.8 ? Math.min(fitsAll, 1.3) : Math.min(Math.max(fitsWidth, LEAST_LEGIBLE), 1);
  const scale = chosen ?? natural;

  useLayoutEffect(() => {
    const node = box.current;
    // With the scroll bars' room taken off, else each would come and go with the other.
    const measure = () => node && setRoom({ x: node.offsetWidth - 16, y: node.offsetHeight - 16 });
    const observer = new ResizeObserver(measure);
    if (node) {
      observer.observe(node);
    }
    measure();
    return () => observer.disconnect();
  }, []);

  /** A point of the drawing that is to stay at a place in the box. */
  const anchor = useRef<{ point: Point; at: Point } | null>(null);
  const origin = (node: HTMLElement): Point => {
    const [outer, inner] = [node.getBoundingClientRect(), node.firstElementChild?.getBoundingClientRect()];
    return { x: (inner?.left ?? 0) - outer.left, y: (inner?.top ?? 0) - outer.top };
  };
  const zoom = (factor: number, at = { x: room.x / 2, y: room.y / 2 }) => {
    const { x, y } = box.current ? origin(box.current) : at;
    anchor.current = { point: { x: (at.x - x) / scale, y: (at.y - y) / scale }, at };
    setChosen(Math.min(Math.max(scale * factor, SMALLEST), LARGEST));
  };
  useLayoutEffect(() => {
    if (box.current && anchor.current) {
      const [{ point, at }, { x, y }] = [anchor.current, origin(box.current)];
      box.current.scrollBy(x + point.x * scale - at.x, y + point.y * scale - at.y);
    }
    anchor.current = null;
  }, [scale]);

  const hasStarted = useRef(false);
  useLayoutEffect(() => {
    if (box.current && start && room.x > 0 && !hasStarted.current) {
      hasStarted.current = true;
      box.current.scrollLeft = (start.x - left) * scale - room.x / 2;
    }
  });

  const [focusX, focusY, isMeasured] = [focus && focus.x - left, focus?.y, room.x > 0];
  useEffect(() => {
    const node = box.current;
    const drawn = node?.firstElementChild?.getBoundingClientRect().width ?? 0;
    if (node && isMeasured && focusX !== undefined && focusY !== undefined) {
      const [{ x, y }, now] = [origin(node), drawn / width];
      const away = (place: number, extent: number) =>
        place < 24 || place > extent - 24 ? place - extent / 2 : 0;
      node.scrollBy(away(x + focusX * now, node.clientWidth), away(y + focusY * now, node.clientHeight));
    }
  }, [focusX, focusY, isMeasured, width]);

  useEffect(() => {
    const node = box.current;
    // Not through React, whose listener is passive and could not keep the page from zooming.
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

  const pressed = useRef<Point | null>(null);
  const onPointerMove = (event: React.PointerEvent<HTMLDivElement>) => {
    const [from, node] = [pressed.current, event.currentTarget];
    const moved = from && { x: from.x - event.clientX, y: from.y - event.clientY };
    if (
      moved &&
      event.buttons === 1 &&
      (node.hasPointerCapture(event.pointerId) || Math.hypot(moved.x, moved.y) > DRAG_FROM_PX)
    ) {
      node.setPointerCapture(event.pointerId);
      node.scrollBy(moved.x, moved.y);
      pressed.current = { x: event.clientX, y: event.clientY };
    }
  };
  const controls = [
    { label: 'Zoom in', keys: '+=', text: '+', act: () => zoom(1.25) },
    { label: 'Zoom out', keys: '-', text: '−', act: () => zoom(0.8) },
    {
      label: 'Fit all steps',
      keys: '',
      text: 'Fit',
      act: () => setChosen(Math.min(Math.max(fitsAll, SMALLEST), 1.3)),
    },
    { label: 'Reset the zoom', keys: '0', text: `${Math.round(scale * 100)}%`, act: () => setChosen(null) },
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
          pressed.current = onDrawing ? { x: event.clientX, y: event.clientY } : null;
        }}
        onPointerUp={() => (pressed.current = null)}
        onPointerMove={onPointerMove}
        onKeyDown={event =>
          large &&
          !event.ctrlKey &&
          !event.metaKey &&
          controls.find(({ keys }) => keys.includes(event.key))?.act()
        }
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
            <button key={label} className="kale-Button" aria-label={label} title={label} onClick={act}>
              {text}
            </button>
          ))}
        </div>
      )}
    </div>
  );
}
