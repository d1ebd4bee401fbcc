import type { Unreadable } from '../../core/fact.ts';
import type { Candidate } from './unwrap.ts';

const OBJECT_START = /^(?=---|[ -]*objectDefinition:)/m;

const fieldIn = (text: string, name: string, before = '\\b'): string | undefined =>
  new RegExp(`${before}${name}["']?: *["']?([^\\s"',}]+)`, 'm').exec(text)?.[1];

/** Picks out which objects a text is about when it cannot be parsed, so that none of ours goes unmentioned. */
export function skim(text: string, unreadable: Unreadable): Candidate[] {
  let nextLine = 1;
  return text.split(OBJECT_START).flatMap((part) => {
    const line = nextLine;
    nextLine += part.split('\n').length - 1;
    // Deeper in an object, `kind` refers to some other one.
    const topLevel = /^[ -]*objectDefinition:/.test(part) ? '^ *' : '^(?:\\{?\\s{0,4}"|\\{.*?")?';
    const [apiVersion, kind] = ['apiVersion', 'kind'].map((name) => fieldIn(part, name, topLevel));
    const rest = part.slice(Math.max(0, part.search(/\bmetadata["']?:/)));
    const metadata = { name: fieldIn(rest, 'name'), namespace: fieldIn(rest, 'namespace') };
    const value = { apiVersion, kind, metadata, type: fieldIn(part, 'type', topLevel) };
    return kind ? [{ value, lineOf: () => line, unreadable }] : [];
  });
}
