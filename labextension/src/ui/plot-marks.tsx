/** How all plots show a value that is NaN or infinite: the line breaks off, and a cross stands there. */

import React, { type PropsWithChildren } from 'react';

/** The path through the points. It has a gap at each null, and a dot for a point that stands alone. */
export function brokenLine(points: (readonly [number, number] | null)[]): string {
  return points
    .map((point, index) => point && (points[index - 1] ? `L${point.join(' ')}` : `M${point.join(' ')}h0`))
    .join('');
}

interface CrossProps extends React.SVGProps<SVGPathElement> {
  x: number;
  y: number;
  size?: number;
}

export function Cross({ x, y, size = 3, ...rest }: PropsWithChildren<CrossProps>) {
  const d = `M${x - size} ${y - size}L${x + size} ${y + size}M${x - size} ${y + size}L${x + size} ${y - size}`;
  return <path className="kale-Cross" d={d} {...rest} />;
}
