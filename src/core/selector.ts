import type { V1LabelSelector as Selector, V1LabelSelectorRequirement } from '@kubernetes/client-node';
import { memo } from './memo.ts';

/** Each pool's selector is tried on every node. */
const flattened = memo(
  ({ matchLabels = {}, matchExpressions = [] }: Selector): V1LabelSelectorRequirement[] => [
    ...Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
    ...matchExpressions,
  ],
);

export const requirementsOf = (selector: Selector | undefined): readonly V1LabelSelectorRequirement[] =>
  selector ? flattened(selector) : [];

export const selects = (
  selector: Selector | undefined,
  labels: Readonly<Record<string, string>> = {},
): boolean =>
  requirementsOf(selector).every(({ key, operator, values = [] }) => {
    const present = Object.hasOwn(labels, key);
    const listed = present && values.includes(labels[key] ?? '');
    return { In: listed, NotIn: !listed, Exists: present, DoesNotExist: !present }[operator];
  });
