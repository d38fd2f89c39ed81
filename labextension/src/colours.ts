import type { Step } from './protocol';

const HUES = [211, 28, 145, 290, 178, 340, 75, 255];

/** By place, so that neighbours always differ. Colour only helps the eye: the name is always beside it. */
export function coloursOf(steps: Step[]): Map<string, string> {
  return new Map(steps.map((step, index) => [step.name, `hsl(${HUES[index % HUES.length]} 62% 50%)`]));
}
