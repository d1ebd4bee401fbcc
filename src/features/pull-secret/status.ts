import { purposesOf } from '../../core/coverage/requirement.ts';
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { newTrailingNewlines } from '../../core/credentials/newline.ts';
import { judgeFields } from '../../core/credentials/refused-fields.ts';
import { factOr, firstUnreadable } from '../../core/fact.ts';
import { distinct, finding, notChecked, onePerEntry, placeFixes } from '../../core/findings.ts';
import { formatImage } from '../../core/images/reference.ts';
import { GLOBAL_SECRET, namespacedName, sameRef, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { releaseIn } from '../../core/platform.ts';
import { sh } from '../../core/text.ts';
import { sourceOf } from '../../core/values/settings.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { healthOf, type Row, type Section } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import { storedModels } from '../machine-os-config/facts.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { contentField, entriesWithoutAuth, isAboutWholeFile, judgeSyntax } from './core/content.ts';
import { decodesGlobalStrictly, platformRequirements } from './core/openshift.ts';

async function judgeGlobalSecret({ settings, facts, verifier }: VerifyingContext, secret: Secret) {
  const [platform, models] = await Promise.all([
    readPlatform(settings, facts),
    storedModels(settings, facts),
  ]);
  const query = {
    ref: GLOBAL_SECRET,
    after: secret,
    acceptsEmptyObject: releaseIn(platform).acceptsEmptyObject,
  };
  const syntax = judgeSyntax(query);
  if (syntax.some(isAboutWholeFile)) return { findings: syntax, uncovered: [] };

  const images = platformRequirements(secret, platform);
  const lacking = images.requirements.filter(({ coverage }) => coverage?.covered === false);
  const uncovered = (await verifier?.notOpen(lacking)) ?? lacking;
  const strict = platform.hosted !== true && decodesGlobalStrictly(platform, factOr(models, []));
  const unreadable = firstUnreadable(platform.release, platform.hasImageRegistry);
  const fields = judgeFields({ ref: GLOBAL_SECRET, secret, strict, field: contentField(secret) });
  const findings = [
    ...syntax,
    ...fields,
    ...(fields.length > 0 && unreadable
      ? [notChecked("whether this cluster's operator refuses them", unreadable)]
      : []),
    ...images.findings.filter(({ code }) => code !== 'image-may-need-credential' || uncovered.length > 0),
    ...entriesWithoutAuth(query),
    ...((await verifier?.secret(secret, images.requirements)) ?? []),
  ];
  return { findings, uncovered };
}

async function judgeSource(context: VerifyingContext, ref: Ref) {
  const { settings, facts, verifier } = context;
  const secret = await facts.get(secrets, ref);
  if (!secret) {
    const fixes = [
      `create it from your pull secret: ${sh`oc -n ${ref.namespace} create secret docker-registry ${ref.name} --from-file=.dockerconfigjson=FILE`}`,
    ];
    return {
      findings: [finding('secret-missing', `secret ${namespacedName(ref)} does not exist`, { fixes })],
      uncovered: [],
    };
  }
  const newlines = newTrailingNewlines(namespacedName(ref), entriesOf(undefined), entriesOf(secret));
  if (settings.openshift) {
    const { findings, uncovered } = await judgeGlobalSecret(context, secret);
    return { findings: onePerEntry(distinct([...findings, ...newlines])), uncovered };
  }
  const syntax = judgeSyntax({ ref, after: secret, acceptsEmptyObject: true });
  return {
    findings: [...syntax, ...newlines, ...((await verifier?.secret(secret, [])) ?? [])],
    uncovered: [],
  };
}

export const pullSecretStatus: Section<VerifyingContext> = {
  title: 'Pull secret',
  async read(context) {
    const ref = sourceOf(context.settings);
    if (!ref) return { rows: [] };
    const { uncovered, ...judged } = await judgeSource(context, ref);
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
