import type { EventType, State } from 'js-yaml';

export type Path = readonly (string | number)[];

/**
 * Where each node of a YAML text starts, recorded from the parser's events. Nodes are numbered in the order in which
 * they open, and take two numbers each: a tree of objects would double the memory that a large file needs.
 */
export class Positions {
  /** The root of each document. */
  readonly roots: number[] = [];
  count = 0;
  #offsets = new Int32Array(256);
  /** The first node that is not inside this one; 0 if the parser opened this node only to try the next as a key. */
  #ends = new Int32Array(256);
  readonly #open: number[] = [];
  #last?: { node: number; result: unknown };
  readonly #children = new Map<number, number[]>();
  #lineStarts?: number[];

  constructor(private readonly text: string) {}

  record(event: EventType, { position, result }: State): void {
    if (event === 'open') {
      if (this.count === this.#offsets.length) {
        [this.#offsets, this.#ends] = [doubled(this.#offsets), doubled(this.#ends)];
      }
      if (this.#open.length === 0) this.roots.push(this.count);
      this.#offsets[this.count] = position;
      this.#open.push(this.count++);
      return;
    }
    const node = this.#open.pop() ?? 0;
    const onlyWraps = this.#last?.node === node + 1 && this.#last.result === result;
    this.#ends[node] = onlyWraps ? 0 : this.count;
    this.#last = { node, result };
  }

  /** Of the node that is about to close. */
  forgetChildren(): void {
    this.count = (this.#open.at(-1) ?? 0) + 1;
    this.#last = undefined;
  }

  /** The line of a member's key or of an item, or of the nearest one around it. */
  lineOf(root: number, path: Path): number {
    let [start, value] = [root, root];
    for (const step of path) {
      const children = this.#childrenOf(value);
      const index =
        typeof step === 'number' ? step : children.findLastIndex((node) => this.#isKey(node, step));
      if (children[index] === undefined) break;
      start = children[index];
      value = typeof step === 'number' ? start : (children[index + 1] ?? start);
    }
    return this.#lineAt(this.#offsets[start] ?? 0);
  }

  #endOf(node: number): number {
    return this.#ends[node] === 0 ? this.#endOf(node + 1) : (this.#ends[node] ?? this.count);
  }

  #childrenOf(node: number): number[] {
    if (this.#ends[node] === 0) return this.#childrenOf(node + 1);
    let children = this.#children.get(node);
    if (!children) {
      this.#children.set(node, (children = []));
      for (let child = node + 1; child < this.#endOf(node); child = this.#endOf(child)) children.push(child);
    }
    return children;
  }

  #isKey(node: number, key: string): boolean {
    const offset = this.#offsets[node] ?? 0;
    return /^["']?(.*?)["']? *:/.exec(this.text.slice(offset, offset + key.length + 8))?.[1] === key;
  }

  #lineAt(offset: number): number {
    this.#lineStarts ??= Array.from(this.text.matchAll(/\r\n?|\n/g), ({ index }) => index + 1);
    let [low, high] = [0, this.#lineStarts.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#lineStarts[middle] ?? 0) <= offset) low = middle + 1;
      else high = middle;
    }
    return low + 1;
  }
}

function doubled(numbers: Int32Array): Int32Array<ArrayBuffer> {
  const larger = new Int32Array(numbers.length * 2);
  larger.set(numbers);
  return larger;
}
