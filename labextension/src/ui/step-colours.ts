import type { Step } from '../protocol';

// Red and green are left out, because they show a step's status.
const HUES = [211, 32, 290, 185, 255, 48, 320];

/**
 * Each step's colour, by its position, so that neighbours always differ. Colour only helps the eye: the name
 * is always beside it.
 */
export function stepColours(steps: Step[]): Map<string, string> {
  return new Map(steps.map((step, index) => [step.name, `hsl(${HUES[index % HUES.length]} 62% 50%)`]));
}
