import { purposesOf } from '../../core/coverage/requirement.ts';
import { factOr, firstUnreadable } from '../../core/fact.ts';
import { distinct, finding, notChecked, onePerEntry, placeFixes } from '../../core/findings.ts';
import { formatImage } from '../../core/images.ts';
import { GLOBAL_SECRET, namespacedName, sameRef, type Ref } from '../../core/names.ts';
import { releaseIn } from '../../core/platform.ts';
import { sh } from '../../core/text.ts';
import { clientFor, sourceOf } from '../../core/values/settings.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { healthOf, type Row, type Section } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import { storedModels } from '../machine-os-config/facts.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { ignoredByKubelets, isAboutWholeFile, judgeEntries, judgeSyntax } from './core/content.ts';
import { decodesGlobalStrictly, platformRequirements } from './core/openshift.ts';

async function judgeSource({ settings, facts, verifier }: VerifyingContext, ref: Ref) {
  const secret = await facts.get(secrets, ref);
  if (!secret) {
    const create = sh`${clientFor(settings)} -n ${ref.namespace} create secret docker-registry ${ref.name} --from-file=.dockerconfigjson=FILE`;
    const fixes = [`create it from your pull secret: ${create}`];
    return {
      findings: [finding('secret-missing', `secret ${namespacedName(ref)} does not exist`, { fixes })],
    };
  }
  const platform = settings.openshift ? await readPlatform(settings, facts) : undefined;
  const query = {
    ref,
    after: secret,
    acceptsEmptyObject: !platform || releaseIn(platform).acceptsEmptyObject,
    onlyKubelets: !platform,
    now: Date.now(),
  };
  const syntax = judgeSyntax(query);
  if (syntax.some(isAboutWholeFile)) return { findings: syntax };
  if (!platform) {
    const verified = (await verifier?.secret(secret, [])) ?? [];
    return { findings: [...syntax, ...ignoredByKubelets(secret), ...judgeEntries(query), ...verified] };
  }

  const images = platformRequirements(secret, platform);
  const lacking = images.requirements.filter(({ coverage }) => coverage?.covered === false);
  const uncovered = (await verifier?.notOpen(lacking)) ?? lacking;
  const models = factOr(await storedModels(settings, facts), []);
  const entries = judgeEntries(query, platform.hosted !== true && decodesGlobalStrictly(platform, models));
  const unreadable =
    entries.some(({ code }) => code === 'field-refused') &&
    firstUnreadable(platform.release, platform.hasImageRegistry);
  const findings = [
    ...syntax,
    ...entries,
    ...(unreadable ? [notChecked("whether this cluster's operator refuses them", unreadable)] : []),
    ...images.findings.filter(({ code }) => code !== 'image-may-need-credential' || uncovered.length > 0),
    ...((await verifier?.secret(secret, images.requirements)) ?? []),
  ];
  return { findings: onePerEntry(distinct(findings)), uncovered };
}

export const pullSecretStatus: Section<VerifyingContext> = {
  title: 'Pull secret',
  async read(context) {
    const ref = sourceOf(context.settings);
    if (!ref) return { rows: [] };
    const { uncovered = [], ...judged } = await judgeSource(context, ref);
    // `rotate` knows the source from the installed values.
    const isInstalled = sameRef(ref, sourceOf(context.installation.settings) ?? GLOBAL_SECRET);
    const findings = judged.findings.map((found) =>
      placeFixes(found, () => ({ in: 'cluster', isSource: isInstalled })),
    );
    const row: Row = { ...healthOf(findings), name: namespacedName(ref) };
    const detail = `no usable credential for ${purposesOf(uncovered)}`;
    return {
      rows: [uncovered.length > 0 ? { ...row, health: 'failing', state: 'failing', detail } : row],
      json: { pullSecret: { findings, uncovered: uncovered.map(({ image }) => formatImage(image)) } },
    };
  },
};
