/** The steps as a drawing. It is loaded only when first shown, with its layout library. */

import React, { useId, useMemo } from 'react';

import { coloursOf } from '../../ui/step-colours';
import type { Edge } from '../../protocol';
import type { Standing } from '../../state/run-freshness';
import type { PageProps } from '../../ui/components';
import { outcome, StatusMark } from '../../ui/status';
import { arc, type Box, layOut, NODE_HEIGHT, type Shape } from './layout';
import { Viewport } from './viewport';

const MAX_ARCS = 24;
const ruler = document.createElement('canvas').getContext('2d');

function widthOf(text: string, font: string): number {
  const family = getComputedStyle(document.body).getPropertyValue('--jp-ui-font-family');
  Object.assign(ruler ?? {}, { font: `${font} ${family}` });
  // In steps, so that the graph does not shift with each letter of a new variable's name.
  return Math.ceil((ruler?.measureText(text).width ?? text.length * 7) / 4) * 4;
}

/** In the middle, as names often differ only at their ends. */
function clip(text: string, most: number): string {
  const tail = Math.floor(most / 3);
  return text.length > most ? `${text.slice(0, most - 1 - tail)}…${text.slice(-tail)}` : text;
}

function labelOf({ variables }: Edge): string {
  return (
    clip(variables.slice(0, 2).join(', '), 24) + (variables.length > 2 ? ` +${variables.length - 2}` : '')
  );
}

export default function Graph({ pipeline, analysis, standing, large }: PageProps & { large: boolean }) {
  const { steps, edges } = analysis;
  const letters = large ? 32 : 20;
  const places = useMemo(() => new Map(steps.map((step, place) => [step.name, place])), [steps]);
  const shape = useMemo(
    () =>
      JSON.stringify({
        steps: steps.map(({ name }) => [name, widthOf(clip(name, letters), '12px') + 38]),
        edges: edges.map(edge => [
          places.get(edge.source) ?? 0,
          places.get(edge.target) ?? 0,
          large && edge.variables.length ? Math.ceil((labelOf(edge).length * 6 + 8) / 24) * 24 : 0,
        ]),
        roomy: large,
      } satisfies Shape),
    [steps, edges, places, letters, large],
  );
  const layout = useMemo(() => layOut(JSON.parse(shape) as Shape), [shape]);

  const arrow = useId();
  const colours = coloursOf(steps);
  const { selection } = pipeline;
  const selected = pipeline.selectedStep?.name;
  const boxOf = (name: string | undefined) => layout.boxes[places.get(name ?? '') ?? -1];
  const isChosen = (edge: Edge) =>
    !!selection &&
    'source' in selection &&
    selection.source === edge.source &&
    selection.target === edge.target;
  const touches = (edge: Edge) => isChosen(edge) || edge.source === selected || edge.target === selected;
  const arcs = new Set(
    edges.filter((edge, place) => !layout.routes[place] && touches(edge)).slice(0, MAX_ARCS),
  );

  const onKeyDown = (event: React.KeyboardEvent<SVGGElement>) => {
    const here = places.get(selected ?? '') ?? -1;
    const moves: Record<string, number> = {
      ArrowDown: here + 1,
      ArrowRight: here + 1,
      ArrowUp: here - 1,
      ArrowLeft: here - 1,
      Home: 0,
      End: steps.length - 1,
      Enter: Math.max(here, 0),
      ' ': Math.max(here, 0),
    };
    const step = steps[moves[event.key] ?? -1];
    if (step) {
      event.preventDefault();
      pipeline.select({ step: step.name });
      (event.currentTarget.children[places.get(step.name) ?? 0] as SVGElement).focus({ preventScroll: true });
    }
  };

  return (
    <Viewport
      left={layout.left}
      width={layout.width}
      height={layout.height}
      focus={boxOf(selected)}
      start={layout.boxes[0]}
      large={large}
    >
      {['plain', 'near'].map(kind => (
        <marker
          key={kind}
          id={`${arrow}${kind}`}
          className="kale-Graph-arrow"
          data-near={kind === 'near'}
          markerUnits="userSpaceOnUse"
          markerWidth="7"
          markerHeight="7"
          refX="6"
          refY="3.5"
          orient="auto"
        >
          <path d="M0 0 7 3.5 0 7z" />
        </marker>
      ))}
      <g aria-hidden="true">
        {edges.map((edge, place) => {
          const [route, from, to] = [layout.routes[place], boxOf(edge.source), boxOf(edge.target)];
          const path = route?.path ?? (arcs.has(edge) && from && to ? arc(from, to) : null);
          return (
            path && (
              <g
                key={`${edge.source}\n${edge.target}`}
                className="kale-Graph-edge"
                data-edge={`${edge.source} ${edge.target}`}
                data-declared={edge.declared}
                data-near={touches(edge)}
                onClick={() => pipeline.select({ source: edge.source, target: edge.target })}
              >
                <title>{`${edge.source} → ${edge.target}${edge.declared ? '' : ' (inferred)'}\n${edge.reason}`}</title>
                <path className="kale-Graph-reach" d={path} />
                <path d={path} markerEnd={`url(#${arrow}${touches(edge) ? 'near' : 'plain'})`} />
                {large && route && <text {...route.label}>{labelOf(edge)}</text>}
              </g>
            )
          );
        })}
      </g>
      <g role="listbox" aria-label="Steps" onKeyDown={onKeyDown}>
        {steps.map(({ name }, place) => (
          <Node
            key={name}
            name={name}
            text={clip(name, letters)}
            box={layout.boxes[place]}
            colour={colours.get(name)}
            standing={standing}
            selected={name === selected}
            reachable={selected ? name === selected : place === 0}
            onClick={() => pipeline.select({ step: name })}
          />
        ))}
      </g>
    </Viewport>
  );
}

interface NodeProps {
  name: string;
  text: string;
  box: Box | undefined;
  colour: string | undefined;
  standing: Standing;
  selected: boolean;
  /** By the tab key. The arrow keys reach the others. */
  reachable: boolean;
  onClick: () => void;
}

function Node({ name, text, box, colour, standing, selected, reachable, onClick }: NodeProps) {
  const status = standing.status(name);
  const told = [
    name,
    outcome(standing, name),
    status === standing.record(name)?.status && standing.record(name)?.reason,
  ];
  return (
    box && (
      <g
        className="kale-Graph-node"
        role="option"
        aria-selected={selected}
        aria-label={told.filter(Boolean).join(', ')}
        tabIndex={reachable ? 0 : -1}
        data-step={name}
        data-status={status}
        style={{ '--kale-step': colour } as React.CSSProperties}
        transform={`translate(${box.x - box.width / 2} ${box.y - NODE_HEIGHT / 2})`}
        onClick={onClick}
      >
        <title>{told.filter(Boolean).join('\n')}</title>
        <rect width={box.width} height={NODE_HEIGHT} rx="5" />
        <g className="kale-StatusIcon" data-status={status} transform="translate(7 6)">
          <StatusMark status={status} />
        </g>
        <text x="28" y={NODE_HEIGHT / 2}>
          {text}
        </text>
      </g>
    )
  );
}
