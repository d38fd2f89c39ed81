import type { Step } from '../protocol';

// No red and no green, which say how a step fared.
const HUES = [211, 32, 290, 185, 255, 48, 320];

/** By place, so that neighbours always differ. Colour only helps the eye: the name is always beside it. */
export function coloursOf(steps: Step[]): Map<string, string> {
  return new Map(steps.map((step, index) => [step.name, `hsl(${HUES[index % HUES.length]} 62% 50%)`]));
}
