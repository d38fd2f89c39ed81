/** The frame of a plot: a box that knows its width, and a pair of axes. */

import React, { type ReactNode, useLayoutEffect, useRef, useState } from 'react';

import { type Scale, withFlags } from './scales';

/** The rough width of a letter of an axis's text, in pixels. */
const LETTER_WIDTH = 6.2;
const MARGIN = { top: 20, right: 12, bottom: 32 };
/** The gap between the outermost values and the axes, so that no dot lies on one. */
const INSET = 7;

/**
 * Passes its width to its children. A plot is drawn in pixels and not stretched, so that text keeps its
 * size.
 */
export function WithWidth({ children }: { children: (width: number) => ReactNode }) {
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

export function truncate(text: string, availableWidth: number): string {
  const maxLength = Math.max(Math.floor(availableWidth / LETTER_WIDTH), 3);
  return text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
}

export function widthOfTicks({ ticks }: Scale): number {
  return LETTER_WIDTH * Math.max(2, ...ticks.map(tick => tick.text.length));
}

export function heightFor(width: number): number {
  return width < 300 ? 170 : 220;
}

interface ChartProps {
  /** What the chart shows, for screen readers. */
  description: string;
  xScale: Scale;
  xTitle: string;
  yScale: Scale;
  yTitle: string;
  /** What the data has in place of finite numbers, such as "nan". */
  flags: string[];
  /** Draws the data, given the functions from a value to a pixel on each axis. */
  children: (x: (value: number) => number, y: (value: number | string) => number) => ReactNode;
}

export function Chart({ description, xScale, xTitle, yTitle, flags, children, ...props }: ChartProps) {
  const yScale = withFlags(props.yScale, flags);
  const left = 8 + widthOfTicks(yScale);
  const draw = (width: number) => {
    const height = heightFor(width);
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const x = (position: number) => left + INSET + position * (right - left - 2 * INSET);
    const y = (position: number) => bottom - INSET - position * (bottom - MARGIN.top - 2 * INSET);
    return (
      <svg width={width} height={height} role="img" aria-label={description}>
        <text className="kale-Chart-title" y={11}>
          {truncate(yTitle + (yScale.log ? ' (log)' : ''), width)}
        </text>
        {yScale.ticks.map(({ position, text }) => (
          <g key={position} transform={`translate(0 ${y(position)})`}>
            <line className="kale-Chart-grid" x1={left} x2={right} />
            <text x={left - 5} dy="0.32em" textAnchor="end">
              {text}
            </text>
          </g>
        ))}
        <path className="kale-Chart-axis" d={`M${left} ${MARGIN.top}V${bottom}H${right}`} />
        {xScale.ticks.map(({ position, text }) => (
          <g key={position} transform={`translate(${x(position)} ${bottom})`}>
            <line className="kale-Chart-axis" y2={3} />
            <text y={14} textAnchor="middle">
              {text}
            </text>
          </g>
        ))}
        <text x={(left + right) / 2} y={height - 4} textAnchor="middle">
          {xTitle}
        </text>
        {children(
          value => x(xScale.position(value) ?? 0),
          value => y(yScale.position(value) ?? 0),
        )}
      </svg>
    );
  };
  return <WithWidth>{draw}</WithWidth>;
}
