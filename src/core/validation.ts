import type { TSchema } from '@sinclair/typebox';
import { Ajv, type ErrorObject } from 'ajv';
import { Unreadable } from './fact.ts';
import { memo } from './memo.ts';
import type { KubeObject } from './objects.ts';

/** Our own instance: fastify's would coerce types and strip fields. */
export const ajv = new Ajv({ strict: false, validateSchema: false, meta: false, ownProperties: true });

/** Names the place and the rule, never the value. */
export function describeErrors(errors: readonly ErrorObject[] | null | undefined): string {
  const { instancePath = '', message = 'is not valid', params = {} } = errors?.[0] ?? {};
  const place = instancePath
    .slice(1)
    .replace(/\/(\d+)(?=\/|$)/g, '[$1]')
    .replaceAll('/', '.')
    .replaceAll('~1', '/');
  const { additionalProperty, allowedValues } = params as {
    additionalProperty?: string;
    allowedValues?: unknown[];
  };
  if (additionalProperty !== undefined) {
    return `${place ? `${place}.` : ''}${additionalProperty} is not a known key`;
  }
  const choices = allowedValues?.filter((value) => typeof value === 'string').join(', ');
  return `${place || 'it'} ${choices ? `must be one of ${choices}` : message}`;
}

const validatorOf = memo((schema: TSchema) => ajv.compile(schema));

/** Throws Unreadable, which says what is wrong with the object's shape. */
export function parseObject<T extends KubeObject>(schema: TSchema & { static: T }, value: unknown): T {
  const validate = validatorOf(schema);
  if (!validate(value)) throw new Unreadable(describeErrors(validate.errors));
  return value as T;
}
