/** A fix changes an object, and the command for that depends on where the object is. */

export type Place =
  /** Stored. `isSource` says that `rotate` can write it, which goes without saying for the global pull secret. */
  | { readonly in: 'cluster'; readonly isSource?: boolean }
  /** The write that is being judged. It came from a file whose name we do not know. */
  | { readonly in: 'request' }
  /** What `rotate` would write. The file, if there is one, holds only a part of it. */
  | { readonly in: 'rotation'; readonly file?: string }
  | { readonly in: 'auth file' | 'manifest'; readonly file: string };

export const IN_CLUSTER: Place = { in: 'cluster' };

export interface Target {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

export interface Instruction {
  /** A command that can be pasted as it stands, or else advice. Empty if the fix is of no use there. */
  readonly text: string;
  /** What is left to do once it has run. Never a comment in the command: zsh would take it for arguments. */
  readonly then?: string;
}

export class Edit {
  constructor(
    readonly target: Target,
    readonly at: (place: Place) => Instruction,
  ) {}

  toString(): string {
    return this.at(IN_CLUSTER).text;
  }

  toJSON(): string {
    return this.toString();
  }
}

/** Plain text is the same wherever the objects are. */
export type Fix = Edit | string;

const COMMAND =
  /(?<=^|[^"]: )((oc|kubectl|helm|podman|printf) |pullguard (rotate|trace) |\(?\w+=\$\(mktemp|\{")/;

/** A fix is advice, or a command, or advice that ends in a colon and then a command. */
export function splitFix(fix: string): { advice: string; command: string } {
  const start = COMMAND.exec(fix)?.index ?? fix.length;
  return { advice: fix.slice(0, start), command: fix.slice(start) };
}
