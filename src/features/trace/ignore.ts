/** What the admin accepts with `--ignore`: a kind, or one object of it. */
import type { Key } from '../../runtime/facts.ts';
import type { Resource } from '../../runtime/resources.ts';

export interface Ignore {
  readonly text: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name?: string;
}

export function parseIgnore(text: string): Ignore {
  const [kind = '', ...rest] = text.split('/');
  if (rest.length > 2 || [kind, ...rest].includes('')) {
    throw new Error(`--ignore ${text}: give KIND, KIND/NAME or KIND/NAMESPACE/NAME`);
  }
  return { text, kind: kind.toLowerCase(), namespace: rest.at(-2), name: rest.at(-1) };
}

type Kind = Pick<Resource, 'group'> & Partial<Resource>;

/** As kubectl takes them. A group that could not be asked goes by its own name. */
const namesOfKind = ({ kind, plural, shortNames = [], group }: Kind): string[] =>
  kind === undefined
    ? [group]
    : [kind.toLowerCase(), plural ?? '', ...shortNames].flatMap((name) => [name, `${name}.${group}`]);

export class Ignores {
  /** Those that have made a difference. */
  readonly used = new Set<Ignore>();

  constructor(readonly all: readonly Ignore[]) {}

  /** Without a key, whether the whole kind is accepted. */
  accepts = (resource: Kind, key?: Key): boolean => {
    const found = this.all.find(
      ({ kind, namespace, name }) =>
        namesOfKind(resource).includes(kind) &&
        (name === undefined || (name === key?.name && namespace === key.namespace)),
    );
    if (found) this.used.add(found);
    return found !== undefined;
  };
}
