/** What the plots are drawn in: a box as wide as its place, and a pair of axes. */

import React, { type ReactNode, useLayoutEffect, useRef, useState } from 'react';

import type { Scale } from './scales';

/** Of an axis's text, roughly. */
export const LETTER_WIDTH = 6.2;
const MARGIN = { top: 20, right: 12, bottom: 32 };
/** Between the outermost values and the axes, so that no dot lies on one. */
const INSET = 7;

/** Drawn in pixels and not stretched, so that text keeps its size. */
export function Measured({ children }: { children: (width: number) => ReactNode }) {
  const box = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry?.contentRect.width ?? 0)));
    if (box.current) {
      observer.observe(box.current);
    }
    return () => observer.disconnect();
  }, []);
  return (
    <div ref={box} className="kale-Chart">
      {width > 0 && children(width)}
    </div>
  );
}

export function clipped(text: string, room: number): string {
  const most = Math.max(Math.floor(room / LETTER_WIDTH), 3);
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

export function heightFor(width: number): number {
  return width < 300 ? 170 : 220;
}

interface ChartProps {
  /** What it shows, for those who cannot see it. */
  told: string;
  across: Scale;
  acrossTitle: string;
  up: Scale;
  upTitle: string;
  children: (x: (value: number) => number, y: (value: number) => number) => ReactNode;
}

export function Chart({ told, across, acrossTitle, up, upTitle, children }: ChartProps) {
  const left = 8 + LETTER_WIDTH * Math.max(2, ...up.ticks.map(tick => tick.text.length));
  const draw = (width: number) => {
    const height = heightFor(width);
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const x = (place: number) => left + INSET + place * (right - left - 2 * INSET);
    const y = (place: number) => bottom - INSET - place * (bottom - MARGIN.top - 2 * INSET);
    return (
      <svg width={width} height={height} role="img" aria-label={told}>
        <text className="kale-Chart-title" y={11}>
          {clipped(upTitle + (up.log ? ' (log)' : ''), width)}
        </text>
        {up.ticks.map(({ place, text }) => (
          <g key={place} transform={`translate(0 ${y(place)})`}>
            <line className="kale-Chart-grid" x1={left} x2={right} />
            <text x={left - 5} dy="0.32em" textAnchor="end">
              {text}
            </text>
          </g>
        ))}
        <path className="kale-Chart-axis" d={`M${left} ${MARGIN.top}V${bottom}H${right}`} />
        {across.ticks.map(({ place, text }) => (
          <g key={place} transform={`translate(${x(place)} ${bottom})`}>
            <line className="kale-Chart-axis" y2={3} />
            <text y={14} textAnchor="middle">
              {text}
            </text>
          </g>
        ))}
        <text x={(left + right) / 2} y={height - 4} textAnchor="middle">
          {acrossTitle}
        </text>
        {children(
          value => x(across.place(value) ?? 0),
          value => y(up.place(value) ?? 0),
        )}
      </svg>
    );
  };
  return <Measured>{draw}</Measured>;
}
