import { parseImage, type Image } from '../../../core/images.ts';

/** `configs` is the stage that the Machine Config Operator provides. */
const BUILT_IN_STAGES = ['configs', 'scratch'];

function instructionsOf(content: string): string[][] {
  const lines = content
    .split(/\r?\n/)
    .filter((line) => !/^\s*(#|$)/.test(line))
    .join('\n')
    .replace(/\\[ \t]*\n/g, '')
    .split('\n');
  const instructions: string[][] = [];
  let heredocEnd: string | undefined;
  for (const line of lines) {
    if (heredocEnd === undefined) {
      instructions.push(line.trim().split(/\s+/));
      heredocEnd = /\s<<-?["']?([A-Za-z_]\w*)/.exec(line)?.[1];
    } else if (line.trim() === heredocEnd) {
      heredocEnd = undefined;
    }
  }
  return instructions;
}

/** The images that a build pulls beyond its own stages. A name built from an unset variable is left out. */
export function imagesIn(content: string): Image[] {
  const stages = new Set(BUILT_IN_STAGES);
  const variables = new Map<string, string>();
  const images: Image[] = [];
  const use = (word = '') => {
    const name = word.replace(
      /\$\{?(\w+)\}?/g,
      (unset, variable: string) => variables.get(variable) ?? unset,
    );
    const image = stages.has(name.toLowerCase()) || /^\d+$/.test(name) ? undefined : parseImage(name);
    if (image) images.push(image);
  };

  for (const [keyword = '', ...words] of instructionsOf(content)) {
    const firstOperand = words.findIndex((word) => !word.startsWith('--'));
    const [first = '', , alias] = words.slice(firstOperand);
    for (const flag of words.slice(0, firstOperand)) {
      use(/^--(?:mount=(?:.*,)?)?from=([^,]+)/.exec(flag)?.[1]);
    }
    if (keyword.toUpperCase() === 'FROM') {
      use(first);
      if (alias) stages.add(alias.toLowerCase());
    } else if (keyword.toUpperCase() === 'ARG') {
      const [, variable, value] = /^(\w+)=["']?([^"']{1,1024})/.exec(first) ?? [];
      if (variable && value) variables.set(variable, value);
    }
  }
  return images;
}
