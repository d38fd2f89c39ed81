/** Computes where the graph's steps and edges are drawn, with dagre. */

import dagre from '@dagrejs/dagre';

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
}

/**
 * The input of a layout. It holds nothing else, so that the layout is computed again only when it must be.
 */
export interface Shape {
  /** Each step's name, and how wide its text is. */
  steps: [string, number][];
  /** Each edge's source and target as indexes into `steps`, and how wide its label is. */
  edges: [number, number, number][];
  /** Whether the layout is for the large graph, which has wider gaps. */
  large: boolean;
}

export interface Layout {
  left: number;
  width: number;
  height: number;
  /** Each step's centre and width, in the order of `steps`. */
  boxes: Box[];
  /** Each edge's path, in the order of `edges`. Null for an edge that is left out because others imply it. */
  routes: ({ path: string; label: Point } | null)[];
}

export const NODE_HEIGHT = 28;
const MAX_IMPLIED_EDGES = 12;

export function layOut({ steps, edges, large }: Shape): Layout {
  const implied = impliedEdges(steps.length, edges);
  const hidden = implied.size > MAX_IMPLIED_EDGES ? implied : new Set<number>();
  const graph = new dagre.graphlib.Graph();
  const gaps = large ? { ranksep: 44, nodesep: 28, edgesep: 16 } : { ranksep: 26, nodesep: 8, edgesep: 8 };
  graph.setGraph({ ...gaps, marginy: 10 });
  steps.forEach(([, width], index) => graph.setNode(`n${index}`, { width, height: NODE_HEIGHT }));
  // Edges are added last first, which puts steps that are side by side in notebook order.
  [...edges.entries()].reverse().forEach(([index, [source, target, width]]) => {
    if (!hidden.has(index)) {
      graph.setEdge(`n${source}`, `n${target}`, width ? { width, height: 16, labelpos: 'c' } : {});
    }
  });
  dagre.layout(graph);

  const boxes = steps.map((_, index) => graph.node(`n${index}`) as Box);
  const xs = boxes.flatMap(({ x, width }) => [x - width / 2, x + width / 2]);
  const routes = edges.map(([source, target, labelWidth], index) => {
    const [from, to] = [boxes[source], boxes[target]];
    if (hidden.has(index) || !from || !to) {
      return null;
    }
    const edge = graph.edge(`n${source}`, `n${target}`) as Partial<Point> & { points: Point[] };
    const inner = edge.points.slice(1, -1);
    // The layout gives a point in each gap and each row on the way. The edge passes rows and labels upright.
    const bends = inner.flatMap(({ x, y }, position) => {
      const isInRow = position % 2 === 1;
      const half = isInRow ? NODE_HEIGHT / 2 : 8;
      const isNeeded = isInRow || (large && (labelWidth > 0 || inner.length > 1));
      return isNeeded
        ? [
            { x, y: y - half },
            { x, y: y + half },
          ]
        : [];
    });
    xs.push(
      ...bends.map(({ x }) => x),
      ...(edge.x === undefined ? [] : [edge.x - labelWidth / 2, edge.x + labelWidth / 2]),
    );
    const points = [port(from, bends[0] ?? to, 1), ...bends, port(to, bends.at(-1) ?? from, -1)];
    return { path: curve(points), label: { x: edge.x ?? 0, y: edge.y ?? 0 } };
  });
  // The layout's own width leaves out the edges. Arcs need room too.
  const margin = hidden.size ? 48 : 6;
  const left = xs.reduce((min, x) => Math.min(min, x), Infinity) - margin;
  const right = xs.reduce((max, x) => Math.max(max, x), -Infinity) + margin;
  return { left, width: right - left, height: (graph.graph() as { height: number }).height, boxes, routes };
}

/** Where an edge meets a box: on its lower (1) or upper (-1) side, a little towards where the edge goes. */
function port(box: Box, towards: Point, side: 1 | -1): Point {
  const maxOffset = box.width / 2 - 10;
  return {
    x: box.x + Math.max(-maxOffset, Math.min(maxOffset, (towards.x - box.x) / 4)),
    y: box.y + (side * NODE_HEIGHT) / 2,
  };
}

/** A smooth SVG path through the points. */
function curve(points: Point[]): string {
  const bend = (point: Point, index: number) => {
    const last = points[index - 1];
    const middle = last && (last.y + point.y) / 2;
    return last
      ? `C${last.x},${middle} ${point.x},${middle} ${point.x},${point.y}`
      : `M${point.x},${point.y}`;
  };
  return points.map(bend).join('');
}

/** The SVG path of an edge that the layout left out. It goes round the right-hand side. */
export function arc(from: Box, to: Box): string {
  const [start, end] = [from.x + from.width / 2, to.x + to.width / 2];
  const out = Math.max(start, end) + Math.min(42, 12 + Math.sqrt(Math.abs(to.y - from.y)));
  const turn = Math.sign(to.y - from.y) * Math.min(Math.abs(to.y - from.y) / 2, 24);
  return `M${start},${from.y}Q${out},${from.y} ${out},${from.y + turn}V${to.y - turn}Q${out},${to.y} ${end},${to.y}`;
}

/**
 * The indexes of the edges whose target is also reached by a longer path. They are worth leaving out: a long
 * edge costs the layout a node for each row that it crosses.
 */
function impliedEdges(count: number, edges: Shape['edges']): Set<number> {
  const successors = Array.from({ length: count }, (): number[] => []);
  edges.forEach(([source, target]) => successors[source]?.push(target));
  // A set of steps is a bit mask over their indexes.
  const descendants = new Map<number, bigint>();
  const descendantsOf = (step: number): bigint => {
    if (!descendants.has(step)) {
      descendants.set(step, 0n); // A `prev:` may close a cycle.
      descendants.set(
        step,
        (successors[step] ?? []).reduce((all, next) => all | (1n << BigInt(next)) | descendantsOf(next), 0n),
      );
    }
    return descendants.get(step) ?? 0n;
  };
  // Steps are visited from the end, so that a long chain does not recurse deeply.
  const indirect = successors.map(() => 0n);
  for (let step = count - 1; step >= 0; step--) {
    indirect[step] = (successors[step] ?? []).reduce((all, next) => all | descendantsOf(next), 0n);
  }
  return new Set(
    edges.flatMap(([source, target], index) =>
      ((indirect[source] ?? 0n) >> BigInt(target)) & 1n ? [index] : [],
    ),
  );
}
