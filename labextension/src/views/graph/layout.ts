/** Where steps and edges are drawn. */

import dagre from '@dagrejs/dagre';

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
}

/** What a layout depends on, and no more, so that it is made again only when this changes. */
export interface Shape {
  /** Each step's name, and how wide its text is. */
  steps: [string, number][];
  /** Source and target by their place in `steps`, and how wide the edge's label is. */
  edges: [number, number, number][];
  roomy: boolean;
}

export interface Layout {
  left: number;
  width: number;
  height: number;
  /** Centres, in the order of `steps`. */
  boxes: Box[];
  /** In the order of `edges`. Null for one that is left out, since others imply it. */
  routes: ({ path: string; label: Point } | null)[];
}

export const NODE_HEIGHT = 28;
const MAX_IMPLIED_EDGES = 12;

export function layOut({ steps, edges, roomy }: Shape): Layout {
  const implied = impliedEdges(steps.length, edges);
  const hidden = implied.size > MAX_IMPLIED_EDGES ? implied : new Set<number>();
  const graph = new dagre.graphlib.Graph();
  const gaps = roomy ? { ranksep: 44, nodesep: 28, edgesep: 16 } : { ranksep: 26, nodesep: 8, edgesep: 8 };
  graph.setGraph({ ...gaps, marginy: 10 });
  steps.forEach(([, width], place) => graph.setNode(`n${place}`, { width, height: NODE_HEIGHT }));
  // Last first, which puts steps that are side by side in notebook order.
  [...edges.entries()].reverse().forEach(([place, [source, target, width]]) => {
    if (!hidden.has(place)) {
      graph.setEdge(`n${source}`, `n${target}`, width ? { width, height: 16, labelpos: 'c' } : {});
    }
  });
  dagre.layout(graph);

  const boxes = steps.map((_, place) => graph.node(`n${place}`) as Box);
  const across = boxes.flatMap(({ x, width }) => [x - width / 2, x + width / 2]);
  const routes = edges.map(([source, target, labelWidth], place) => {
    const [from, to] = [boxes[source], boxes[target]];
    if (hidden.has(place) || !from || !to) {
      return null;
    }
    const edge = graph.edge(`n${source}`, `n${target}`) as Partial<Point> & { points: Point[] };
    const inner = edge.points.slice(1, -1);
    // The layout gives a point in each gap and each row on the way. The edge passes rows and labels upright.
    const bends = inner.flatMap(({ x, y }, index) => {
      const half = index % 2 ? NODE_HEIGHT / 2 : 8;
      const isNeeded = index % 2 === 1 || (roomy && (labelWidth > 0 || inner.length > 1));
      return isNeeded
        ? [
            { x, y: y - half },
            { x, y: y + half },
          ]
        : [];
    });
    across.push(
      ...bends.map(({ x }) => x),
      ...(edge.x === undefined ? [] : [edge.x - labelWidth / 2, edge.x + labelWidth / 2]),
    );
    const points = [port(from, bends[0] ?? to, 1), ...bends, port(to, bends.at(-1) ?? from, -1)];
    return { path: curve(points), label: { x: edge.x ?? 0, y: edge.y ?? 0 } };
  });
  // The layout's own width leaves out the edges. Arcs need room too.
  const margin = hidden.size ? 48 : 6;
  const left = across.reduce((least, x) => Math.min(least, x), Infinity) - margin;
  const right = across.reduce((most, x) => Math.max(most, x), -Infinity) + margin;
  return { left, width: right - left, height: (graph.graph() as { height: number }).height, boxes, routes };
}

/** On the box's lower or upper side, a little towards where the edge goes. */
function port(box: Box, towards: Point, side: 1 | -1): Point {
  const reach = box.width / 2 - 10;
  return {
    x: box.x + Math.max(-reach, Math.min(reach, (towards.x - box.x) / 4)),
    y: box.y + (side * NODE_HEIGHT) / 2,
  };
}

function curve(points: Point[]): string {
  const bend = (point: Point, place: number) => {
    const last = points[place - 1];
    const middle = last && (last.y + point.y) / 2;
    return last
      ? `C${last.x},${middle} ${point.x},${middle} ${point.x},${point.y}`
      : `M${point.x},${point.y}`;
  };
  return points.map(bend).join('');
}

/** For an edge that the layout left out: round the right-hand side. */
export function arc(from: Box, to: Box): string {
  const [start, end] = [from.x + from.width / 2, to.x + to.width / 2];
  const out = Math.max(start, end) + Math.min(42, 12 + Math.sqrt(Math.abs(to.y - from.y)));
  const turn = Math.sign(to.y - from.y) * Math.min(Math.abs(to.y - from.y) / 2, 24);
  return `M${start},${from.y}Q${out},${from.y} ${out},${from.y + turn}V${to.y - turn}Q${out},${to.y} ${end},${to.y}`;
}

/** Those whose target is also reached by a longer way. A long edge costs the layout a node for each row that it crosses. */
function impliedEdges(count: number, edges: Shape['edges']): Set<number> {
  const onward = Array.from({ length: count }, (): number[] => []);
  edges.forEach(([source, target]) => onward[source]?.push(target));
  const below = new Map<number, bigint>();
  const reached = (step: number): bigint => {
    if (!below.has(step)) {
      below.set(step, 0n); // A `prev:` may close a cycle.
      below.set(
        step,
        (onward[step] ?? []).reduce((all, next) => all | (1n << BigInt(next)) | reached(next), 0n),
      );
    }
    return below.get(step) ?? 0n;
  };
  // From the end, so that a long chain does not nest deeply.
  const further = onward.map(() => 0n);
  for (let step = count - 1; step >= 0; step--) {
    further[step] = (onward[step] ?? []).reduce((all, next) => all | reached(next), 0n);
  }
  return new Set(
    edges.flatMap(([source, target], place) =>
      ((further[source] ?? 0n) >> BigInt(target)) & 1n ? [place] : [],
    ),
  );
}
