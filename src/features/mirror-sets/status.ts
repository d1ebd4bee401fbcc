/** An image that nothing serves is told where it is used. Here are the mirrors that lack a credential. */
import { lacksWorkingMirror, type Endpoint } from '../../core/coverage/coverage.ts';
import { purposesOf, type ImageRequirement } from '../../core/coverage/requirement.ts';
import { isWithin } from '../../core/images.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { healthOf, unknownRow, type Row, type Section } from '../../runtime/report.ts';
import { mirrorSets, secrets } from '../../runtime/resources.ts';
import { imagesInUse } from '../pull-secret/images-in-use.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { mirrorsNamedIn, mirrorsWithoutCredential } from './rule.ts';

/** The images in use that have a credential only for their source, unless a mirror turns out to be open. */
async function relyingOnSource(
  { settings, facts, verifier }: VerifyingContext,
  global: Secret,
): Promise<ImageRequirement[]> {
  const { requirements } = await imagesInUse(settings, facts, global);
  const doubtful = requirements.filter(
    ({ required, coverage }) => required && coverage?.covered && lacksWorkingMirror(coverage),
  );
  return verifier?.notOpen(doubtful) ?? doubtful;
}

export const mirrorSetsStatus: Section<VerifyingContext> = {
  title: 'Mirror sets',
  async read(context) {
    const { settings, facts } = context;
    const listed = (settings.openshift ? mirrorSets : []).map(async (resource) =>
      (await facts.list({ resource })).map((set) => ({ kind: resource.kind, set })),
    );
    const sets = (await Promise.all(listed)).flat();
    if (sets.length === 0) return { rows: [], json: { mirrorSets: [] } };
    const global = await facts.get(secrets, GLOBAL_SECRET);
    const stranded = global ? await relyingOnSource(context, global) : [];

    const described = sets.map(({ kind, set }) => {
      const mirrors = mirrorsNamedIn(set);
      const findings = mirrorsWithoutCredential(mirrors, global, settings.anonymousRegistries);
      const isServedHere = ({ repository, isMirror }: Endpoint) =>
        isMirror && mirrors.some((mirror) => isWithin(repository, mirror));
      const images = stranded.filter(({ coverage }) => coverage?.endpoints.some(isServedHere));
      const name = set.metadata.name;
      const row: Row = { ...healthOf(findings), name: `${kind} ${name}` };
      const detail = `only the source has a credential for ${purposesOf(images)}, and nodes may not be able to reach it`;
      return {
        row: images.length > 0 ? { ...row, ...unknownRow(row.name, detail) } : row,
        json: { kind, name, findings, relyingOnSource: images.map(({ purpose }) => purpose) },
      };
    });
    return { rows: described.map(({ row }) => row), json: { mirrorSets: described.map(({ json }) => json) } };
  },
};
