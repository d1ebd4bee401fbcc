export interface Requirement {
  readonly key: string;
  readonly operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
  readonly values?: readonly string[];
}

export interface Selector {
  readonly matchLabels?: Readonly<Record<string, string>>;
  readonly matchExpressions?: readonly Requirement[];
}

export const requirementsOf = ({ matchLabels = {}, matchExpressions = [] }: Selector): Requirement[] => [
  ...Object.entries(matchLabels).map(([key, value]): Requirement => ({
    key,
    operator: 'In',
    values: [value],
  })),
  ...matchExpressions,
];

export const selects = (selector: Selector, labels: Readonly<Record<string, string>> = {}): boolean =>
  requirementsOf(selector).every(({ key, operator, values = [] }) => {
    const present = Object.hasOwn(labels, key);
    const listed = present && values.includes(labels[key] ?? '');
    return { In: listed, NotIn: !listed, Exists: present, DoesNotExist: !present }[operator];
  });
