/** The AdmissionReview wire format. */
import { Type, type Static } from '@sinclair/typebox';
import { isRecord, nestsDeeperThan, toBase64 } from '../core/encoding.ts';
import { denies, explain, summarise } from '../core/findings.ts';
import type { KubeObject } from '../core/objects.ts';
import { plural } from '../core/text.ts';
import { ajv, describeErrors, parseObject } from '../core/validation.ts';
import type { Decision, Write } from '../core/verdict.ts';
import type { Resource } from '../runtime/resources.ts';

const name = Type.Optional(Type.String({ maxLength: 253 }));
const object = Type.Optional(Type.Union([Type.Null(), Type.Object({})]));
const Review = Type.Object({
  request: Type.Object({
    uid: Type.String({ maxLength: 128 }),
    kind: Type.Object({ group: Type.Optional(Type.String()), kind: Type.String() }),
    operation: Type.Union(
      (['CREATE', 'UPDATE', 'DELETE', 'CONNECT'] as const).map((each) => Type.Literal(each)),
    ),
    name,
    namespace: name,
    userInfo: Type.Optional(Type.Object({ username: Type.Optional(Type.String()) })),
    dryRun: Type.Optional(Type.Boolean()),
    object,
    oldObject: object,
  }),
});
export type ReviewRequest = Static<typeof Review>['request'];

class BadRequest extends Error {
  readonly statusCode = 400;
}

/** The API server stores nothing deeper than 10,000 levels, and a review adds a few. */
const DEEPEST = 10_100;

const isReview = ajv.compile<Static<typeof Review>>(Review);

export function parseReview(text: string): ReviewRequest {
  if (nestsDeeperThan(DEEPEST, text)) {
    throw new BadRequest(`the body is nested deeper than ${DEEPEST} levels`);
  }
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch {
    throw new BadRequest('the body is not valid JSON');
  }
  if (!isReview(body)) {
    throw new BadRequest(`the body is not an AdmissionReview: ${describeErrors(isReview.errors)}`);
  }
  return body.request;
}

/** Throws Unreadable if an object has the wrong shape. */
export function writeIn<T extends KubeObject>(request: ReviewRequest, resource: Resource<T>): Write<T> {
  const [before, after] = [request.oldObject, request.object].map((value) => {
    if (!isRecord(value)) return undefined;
    // A mutating webhook sees an object before its name is generated and its namespace filled in.
    if (isRecord(value.metadata)) {
      value.metadata.name ??= '';
      value.metadata.namespace ??= request.namespace || undefined;
    }
    return parseObject(resource.schema, value);
  });
  return { before, after, dryRun: request.dryRun ?? false, user: request.userInfo?.username ?? '' };
}

const reply = (response: object) =>
  JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response });

export const admitted = ({ uid }: ReviewRequest): string => reply({ uid, allowed: true });

export const codesOf = ({ findings }: Decision): string[] => [...new Set(findings.map(({ code }) => code))];

/** Only a file of thousands of broken entries has more, and the API server limits a response's size. */
const MOST_SHOWN = 100;

export function answer({ uid }: ReviewRequest, decision: Decision): string {
  const { verdict, findings, override } = decision;
  const problems = findings.filter(denies);
  const warnings = findings.filter((found) => !denies(found)).map(summarise);
  const count =
    plural(problems.length, 'problem') +
    (problems.length > MOST_SHOWN ? `, of which the first ${MOST_SHOWN}` : '');
  const message = [count, ...problems.slice(0, MOST_SHOWN).flatMap(explain)].join('\n');
  return reply({
    uid,
    allowed: verdict !== 'denied',
    status: verdict === 'denied' ? { code: 403, reason: 'Forbidden', message } : undefined,
    warnings: warnings.length > 0 ? warnings.slice(0, MOST_SHOWN) : undefined,
    auditAnnotations: { verdict, findings: codesOf(decision).join() || undefined, override },
  });
}

export function patched({ uid }: ReviewRequest, fields: Record<string, unknown>): string {
  const patch = Object.entries(fields).map(([path, value]) => ({ op: 'add', path, value }));
  return reply({ uid, allowed: true, patchType: 'JSONPatch', patch: toBase64(JSON.stringify(patch)) });
}
