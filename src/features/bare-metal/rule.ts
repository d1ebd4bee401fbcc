import { isDeepStrictEqual } from 'node:util';
import { coverageOf, describeGap, keyToMend, pullAccess } from '../../core/coverage/coverage.ts';
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { asWarning, denies, finding, notChecked, softenExisting, type Finding } from '../../core/findings.ts';
import { addCredential, allowAnonymous } from '../../core/fixes/commands.ts';
import { GLOBAL_SECRET, isObjectName } from '../../core/names.ts';
import { isBeingDeleted, type Host } from '../../core/objects.ts';
import { releaseIn, routesOf } from '../../core/platform.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Write } from '../../core/verdict.ts';
import type { Rule } from '../../runtime/admission.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { hosts, secrets } from '../../runtime/resources.ts';
import { readProvisioning } from '../dependents/copies.ts';
import {
  bootReason,
  isServedHost,
  isSuspended,
  wantsDeployment,
  type BootReason,
} from './core/agent-boot.ts';
import { judgeOciImage, ociImageOf } from './core/host-image.ts';

export async function watchesAllNamespaces(facts: Facts): Promise<boolean> {
  const provisioning = await tryRead(readProvisioning(facts));
  return provisioning instanceof Unreadable || provisioning?.spec?.watchAllNamespaces === true;
}

export async function isServed({ before, after }: Write<Host>, facts: Facts): Promise<boolean> {
  const host = after ?? before;
  return host !== undefined && isServedHost(host, await watchesAllNamespaces(facts));
}

export const readBootReason = async (
  write: Write<Host>,
  settings: Settings,
  facts: Facts,
): Promise<BootReason | undefined> => bootReason(write, releaseIn(await readPlatform(settings, facts)));

async function judgeAgentImage(settings: Settings, facts: Facts): Promise<Finding[]> {
  const reading = tryRead(facts.get(secrets, GLOBAL_SECRET));
  const [platform, source] = await Promise.all([readPlatform(settings, facts), reading]);
  const { agentImage: image } = platform;
  if (image instanceof Unreadable) return [notChecked('the agent image', image)];
  if (source instanceof Unreadable) return [notChecked('the agent image', source)];
  if (!image) return [];
  const coverage = coverageOf(entriesOf(source), image, pullAccess(image), routesOf(platform, Date.now()));
  if (coverage.covered) return [];
  const registry = coverage.endpoints[0]?.repository ?? image.repository;
  const message = `the pull secret has ${describeGap(entriesOf(source), coverage)} (the agent image)`;
  const fixes = [
    addCredential(GLOBAL_SECRET, source, keyToMend(coverage.endpoints.slice(0, 1), registry)),
    allowAnonymous(registry),
  ];
  return [finding('agent-credential-missing', message, { registry, fixes })];
}

/** Failure is certain only for a host that is going to deploy the image. */
async function judgeImage(host: Host | undefined, dryRun: boolean, facts: Facts): Promise<Finding[]> {
  const image = host && ociImageOf(host);
  if (!image) return [];
  const secret = isObjectName(image.secret.name)
    ? await tryRead(facts.get(secrets, image.secret))
    : undefined;
  const findings = judgeOciImage(image, secret, dryRun);
  return wantsDeployment(host) && !isSuspended(host) && !isBeingDeleted(host)
    ? findings
    : findings.map(asWarning);
}

const changesImage = ({ before, after }: Write<Host>): boolean =>
  after !== undefined &&
  ociImageOf(after) !== undefined &&
  !isDeepStrictEqual(before?.spec?.image, after.spec?.image);

export const hostRule = (settings: Settings): Rule<Host> => ({
  resource: hosts,
  mode: settings.bareMetal.mode,
  applies: async (write, facts) =>
    (changesImage(write) || (await readBootReason(write, settings, facts)) !== undefined) &&
    isServed(write, facts),

  async judge(write, facts) {
    const { before, after, dryRun } = write;
    const boots = await readBootReason(write, settings, facts);
    const [agent, image] = await Promise.all([
      boots ? judgeAgentImage(settings, facts) : [],
      judgeImage(after, dryRun, facts),
    ]);
    if (!image.some(denies)) return [...agent, ...image];
    // Deletions, deprovisioning, reboots and unpausing are how hosts get repaired.
    const chooses = changesImage(write) || before?.spec?.online !== true;
    const mayDeny = chooses && boots !== 'reboot' && boots !== 'deprovisioning';
    if (!mayDeny) return [...agent, ...image.map(asWarning)];
    return [...agent, ...softenExisting(image, await judgeImage(before, false, facts))];
  },
});
