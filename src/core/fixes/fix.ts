/** A fix changes an object, and the command for that depends on where the object is. */

/** One line of a file that holds an auth file whole, between so many other characters. */
export interface ContentLine {
  readonly number: number;
  readonly before: number;
  readonly after: number;
  readonly base64: boolean;
}

export type Place =
  | { readonly in: 'cluster' }
  /** The write that is being judged. It came from a file whose name we do not know. */
  | { readonly in: 'request' }
  /** What `rotate` would write. The file, if there is one, holds only a part of it. */
  | { readonly in: 'rotation'; readonly file?: string }
  | { readonly in: 'auth file'; readonly file: string }
  | { readonly in: 'manifest'; readonly file: string; readonly content?: ContentLine };

export const IN_CLUSTER: Place = { in: 'cluster' };

export interface Target {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
}

export interface Instruction {
  /** A command that can be pasted as it stands, or else advice. */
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
