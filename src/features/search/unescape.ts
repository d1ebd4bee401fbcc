/** Takes escapes off, a layer at a time. What lies beyond ASCII does not matter to the search, and need not come out right. */
import { Budget, MATCH_COST } from './budget.ts';

const ENTITIES = new Map(
  Object.entries({ amp: '&', lt: '<', gt: '>', quot: '"', apos: "'", plus: '+', sol: '/', bsol: '\\' }),
);
const CONTROLS = new Map(Object.entries({ n: '\n', r: '\r', t: '\t' }));
const fromCode = (digits: string, radix: number) =>
  String.fromCharCode(Math.min(parseInt(digits, radix), 0xff));

type Escape = readonly [mark: string, pattern: RegExp, meaning: (match: RegExpExecArray) => string];

/** An outer layer either hides the marks of an inner one, or can be taken off in this order all the same. */
const ESCAPES: readonly Escape[] = [
  // UTF-16.
  ['\0', /\0+/g, () => ''],
  // JSON, YAML, C and shells. At the end of a line, a backslash joins a word to its rest.
  [
    '\\',
    /\\(?:(u[\da-fA-F]{4}|U[\da-fA-F]{8}|x[\da-fA-F]{2})|(?<! \\)\r?\n\s*|([^]))/g,
    ([, code, mark = '']) => (code ? fromCode(code.slice(1), 16) : (CONTROLS.get(mark) ?? mark)),
  ],
  // XML.
  [
    '&',
    /&(?:#[xX]([\da-fA-F]{1,6})|#(\d{1,7})|([a-zA-Z]{2,8}));/g,
    ([, hex, decimal, name = '']) =>
      hex ? fromCode(hex, 16) : decimal ? fromCode(decimal, 10) : (ENTITIES.get(name) ?? ' '),
  ],
  // URLs. In a form, a line is indented with plus signs.
  ['%', /%([\da-fA-F]{2})|\+(?<=(?:%0A|%5Cn)\+)\++/g, ([, hex = '20']) => fromCode(hex, 16)],
];

/** Into a buffer, since `replace` would hold every match at once. Undefined if there is no such escape. */
function without([mark, pattern, meaning]: Escape, text: string, budget: Budget): string | undefined {
  if (!text.includes(mark)) return undefined;
  let plain: Buffer | undefined;
  let length = 0;
  let from = 0;
  for (const match of text.matchAll(pattern)) {
    budget.spend(MATCH_COST);
    plain ??= Buffer.allocUnsafe(text.length);
    length += plain.write(text.slice(from, match.index) + meaning(match), length, 'latin1');
    from = match.index + match[0].length;
  }
  return plain?.toString('latin1', 0, length + plain.write(text.slice(from), length, 'latin1'));
}

/** The text, and what it is after each layer. */
export function* stagesOf(text: string | undefined, budget: Budget): Generator<string> {
  while (text !== undefined) {
    budget.spend(text.length);
    yield text;
    const escaped: string = text;
    text = ESCAPES.reduce<string | undefined>(
      (plain, escape) => plain ?? without(escape, escaped, budget),
      undefined,
    );
  }
}

export const unescapeAll = (text: string): string => [...stagesOf(text, new Budget())].at(-1) ?? text;

/** Apart from the others, since it would spoil any `key=value` that is not in a MIME part. Its header goes with it. */
const QUOTED_PRINTABLE: Escape = [
  'quoted-printable',
  /quoted-printable|=\r?\n|=([\dA-F]{2})/g,
  ([, hex]) => (hex ? fromCode(hex, 16) : ''),
];

export const withoutQuotedPrintable = (text: string, budget: Budget): string | undefined =>
  without(QUOTED_PRINTABLE, text, budget);
