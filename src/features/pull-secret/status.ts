import { finding, type Finding } from '../../core/findings.ts';
import { GLOBAL_SECRET, namespacedName } from '../../core/names.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { secrets } from '../../runtime/resources.ts';
import { healthOf, type StatusContext, type StatusSection } from '../../runtime/status.ts';
import { judgeContent, platformRequirements } from './core/global-secret.ts';

async function judgeStored({ settings, facts, verifier }: StatusContext): Promise<Finding[]> {
  const source = await facts.get(secrets, GLOBAL_SECRET);
  if (!source) return [finding('secret-missing', `secret ${namespacedName(GLOBAL_SECRET)} does not exist`)];
  const platform = await readPlatform(settings, facts);
  return [
    ...judgeContent(undefined, source),
    ...platformRequirements(source, platform, Date.now()).findings,
    ...((await verifier?.globalSecret(source, platform)) ?? []),
  ];
}

export const pullSecretStatus: StatusSection = {
  key: 'pullSecret',
  title: 'Pull secret',
  async read(context) {
    if (!context.settings.openshift) return { rows: [] };
    const findings = await judgeStored(context);
    return { rows: [{ ...healthOf(findings), name: namespacedName(GLOBAL_SECRET) }], json: { findings } };
  },
};
