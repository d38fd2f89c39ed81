/** The graph of the steps, as SVG. This module is loaded only when first shown, with its layout library. */

import React, { useId, useMemo } from 'react';

import type { Edge } from '../../protocol';
import type { RunFreshness } from '../../state/run-freshness';
import { describeStatus, explainStatus, StatusMark } from '../../ui/status';
import { stepColours } from '../../ui/step-colours';
import type { PageProps } from '../page-props';
import { arc, type Box, layOut, NODE_HEIGHT, type Shape } from './layout';
import { Viewport } from './viewport';

const MAX_ARCS = 24;
const textMeasurer = document.createElement('canvas').getContext('2d');

function widthOf(text: string, font: string): number {
  const family = getComputedStyle(document.body).getPropertyValue('--jp-ui-font-family');
  if (textMeasurer) {
    textMeasurer.font = `${font} ${family}`;
  }
  // The width is rounded up, so that the graph does not shift with each letter of a new variable's name.
  return Math.ceil((textMeasurer?.measureText(text).width ?? text.length * 7) / 4) * 4;
}

/** Shorten a name in the middle, because names often differ only at their ends. */
function truncateMiddle(text: string, maxLength: number): string {
  const tail = Math.floor(maxLength / 3);
  return text.length > maxLength ? `${text.slice(0, maxLength - 1 - tail)}…${text.slice(-tail)}` : text;
}

function labelOf({ variables }: Edge): string {
  return (
    truncateMiddle(variables.slice(0, 2).join(', '), 24) +
    (variables.length > 2 ? ` +${variables.length - 2}` : '')
  );
}

export default function Graph({ pipeline, analysis, freshness, large }: PageProps & { large: boolean }) {
  const { steps, edges } = analysis;
  const maxLetters = large ? 32 : 20;
  const stepIndexes = useMemo(() => new Map(steps.map((step, index) => [step.name, index])), [steps]);
  const shape = useMemo(
    () =>
      JSON.stringify({
        steps: steps.map(({ name }) => [name, widthOf(truncateMiddle(name, maxLetters), '12px') + 38]),
        edges: edges.map(edge => [
          stepIndexes.get(edge.source) ?? 0,
          stepIndexes.get(edge.target) ?? 0,
          large && edge.variables.length ? Math.ceil((labelOf(edge).length * 6 + 8) / 24) * 24 : 0,
        ]),
        large,
      } satisfies Shape),
    [steps, edges, stepIndexes, maxLetters, large],
  );
  const layout = useMemo(() => layOut(JSON.parse(shape) as Shape), [shape]);

  const arrow = useId();
  const colours = stepColours(steps);
  const { selectedEdge } = pipeline;
  const selected = pipeline.selectedStep?.name;
  const boxOf = (name: string | undefined) => layout.boxes[stepIndexes.get(name ?? '') ?? -1];
  const isSelected = (edge: Edge) =>
    edge.source === selectedEdge?.source && edge.target === selectedEdge.target;
  const isHighlighted = (edge: Edge) =>
    isSelected(edge) || edge.source === selected || edge.target === selected;
  // An edge that the layout left out is drawn as an arc while it is highlighted.
  const arcs = new Set(
    edges.filter((edge, index) => !layout.routes[index] && isHighlighted(edge)).slice(0, MAX_ARCS),
  );

  const onKeyDown = (event: React.KeyboardEvent<SVGGElement>) => {
    const current = stepIndexes.get(selected ?? '') ?? -1;
    const moves: Record<string, number> = {
      ArrowDown: current + 1,
      ArrowRight: current + 1,
      ArrowUp: current - 1,
      ArrowLeft: current - 1,
      Home: 0,
      End: steps.length - 1,
      Enter: Math.max(current, 0),
      ' ': Math.max(current, 0),
    };
    const step = steps[moves[event.key] ?? -1];
    if (step) {
      event.preventDefault();
      pipeline.select({ step: step.name });
      (event.currentTarget.children[stepIndexes.get(step.name) ?? 0] as SVGElement).focus({
        preventScroll: true,
      });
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
        {edges.map((edge, index) => {
          const route = layout.routes[index];
          const from = boxOf(edge.source);
          const to = boxOf(edge.target);
          const path = route?.path ?? (arcs.has(edge) && from && to ? arc(from, to) : null);
          return (
            path && (
              <g
                key={`${edge.source}\n${edge.target}`}
                className="kale-Graph-edge"
                data-edge={`${edge.source} ${edge.target}`}
                data-declared={edge.declared}
                data-near={isHighlighted(edge)}
                onClick={() => pipeline.select({ source: edge.source, target: edge.target })}
              >
                <title>{`${edge.source} → ${edge.target}${edge.declared ? '' : ' (inferred)'}\n${edge.reason}`}</title>
                <path className="kale-Graph-reach" d={path} />
                <path d={path} markerEnd={`url(#${arrow}${isHighlighted(edge) ? 'near' : 'plain'})`} />
                {large && route && <text {...route.label}>{labelOf(edge)}</text>}
              </g>
            )
          );
        })}
      </g>
      <g role="listbox" aria-label="Steps" onKeyDown={onKeyDown}>
        {steps.map(({ name }, index) => (
          <Node
            key={name}
            name={name}
            text={truncateMiddle(name, maxLetters)}
            box={layout.boxes[index]}
            colour={colours.get(name)}
            freshness={freshness}
            selected={name === selected}
            isTabStop={selected ? name === selected : index === 0}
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
  freshness: RunFreshness;
  selected: boolean;
  /** Whether the tab key reaches this node. The arrow keys reach the others. */
  isTabStop: boolean;
  onClick: () => void;
}

function Node({ name, text, box, colour, freshness, selected, isTabStop, onClick }: NodeProps) {
  const status = freshness.status(name);
  const description = [name, describeStatus(freshness, name), explainStatus(freshness, name)];
  return (
    box && (
      <g
        className="kale-Graph-node"
        role="option"
        aria-selected={selected}
        aria-label={description.filter(Boolean).join(', ')}
        tabIndex={isTabStop ? 0 : -1}
        data-step={name}
        data-status={status}
        style={{ '--kale-step': colour } as React.CSSProperties}
        transform={`translate(${box.x - box.width / 2} ${box.y - NODE_HEIGHT / 2})`}
        onClick={onClick}
      >
        <title>{description.filter(Boolean).join('\n')}</title>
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
