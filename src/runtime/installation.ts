/** Whether pullguard is installed, where, and with which values. */
import { factOr, firstUnreadable, orNothing, tryRead, Unreadable, type Fact } from '../core/fact.ts';
import { PULLGUARD } from '../core/names.ts';
import type { ConfigMap, Deployment } from '../core/objects.ts';
import { sh } from '../core/text.ts';
import { installedValuesIn, parseValues } from '../core/values/parse.ts';
import { sourceOf, type Settings } from '../core/values/settings.ts';
import type { Facts } from './facts.ts';
import {
  clusterRoleBindings,
  configMaps,
  deployments,
  mutatingWebhooks,
  validatingWebhooks,
} from './resources.ts';

export const WEBHOOKS = [validatingWebhooks, mutatingWebhooks];

export interface Installation {
  /** `unknown` if the user may not read what would tell. */
  readonly state: 'absent' | 'switched off' | 'running' | 'unknown';
  readonly whyUnknown?: string;
  /** Completes "pullguard …". Set if it is known to keep and restart nothing. */
  readonly whyIdle?: string;
  /** Where it is, or where it would go. */
  readonly namespace: string;
  /** Helm's name for it. */
  readonly release: string;
  readonly deployment?: Deployment;
  /** The installed values, with the chart's defaults in place of any that are missing or unreadable. */
  readonly settings: Settings;
  /** Set if the values are lost, or do not say what the source is. */
  readonly isSourceUnknown?: boolean;
  /** What could not be read of the values, so that the settings may be wrong. */
  readonly notChecked: readonly string[];
  /** What the user should hear, though it changes no answer. */
  readonly warnings: readonly string[];
}

/**
 * Only what is cluster-scoped is believed. Any tenant can make a ConfigMap named pullguard, and its values would
 * choose the secret that `rotate` writes to.
 */
async function findNamespace(facts: Facts): Promise<string | undefined> {
  const webhooks = await orNothing(facts.get(validatingWebhooks, { name: PULLGUARD }));
  const called = webhooks?.webhooks?.[0]?.clientConfig?.service?.namespace;
  return called ?? (await facts.get(clusterRoleBindings, { name: PULLGUARD }))?.subjects?.[0]?.namespace;
}

function stateOf(
  deployment: Fact<Deployment | undefined>,
): Pick<Installation, 'state' | 'whyUnknown' | 'whyIdle'> {
  if (deployment instanceof Unreadable) return { state: 'unknown', whyUnknown: deployment.message };
  if (!deployment?.spec?.replicas) return { state: 'switched off', whyIdle: 'is switched off' };
  return { state: 'running', whyIdle: deployment.status?.readyReplicas ? undefined : 'has no ready replica' };
}

const defaults = (...notChecked: string[]) => ({
  settings: parseValues('', 'the defaults'),
  notChecked,
  warnings: [],
});

const withoutValues = (why: string) =>
  defaults(`the installed values, so the chart's defaults stand in (or pass --values): ${why}`);

function valuesIn(
  configMap: Fact<ConfigMap | undefined>,
): Pick<Installation, 'settings' | 'isSourceUnknown' | 'notChecked' | 'warnings'> {
  if (configMap instanceof Unreadable) return withoutValues(configMap.message);
  const { settings, leftOut = [], unreadable = [] } = configMap ? installedValuesIn(configMap) : {};
  if (!settings) {
    const why = leftOut.at(-1)?.message ?? `the ConfigMap ${PULLGUARD} does not exist`;
    return { ...withoutValues(why), isSourceUnknown: true };
  }
  const notChecked = unreadable.map((name) => `the dependent ${name}, whose entry this release cannot read`);
  const warnings: string[] = [];
  for (const { path, message, isUnknownKey } of leftOut) {
    if (path[0] === 'dependents') continue;
    if (isUnknownKey) warnings.push(`this release ignores the installed value ${path.join('.')}`);
    else notChecked.push(`an installed value: ${message}`);
  }
  return { settings, notChecked, warnings };
}

/** `hint` is where the user says that it is. It counts only if the cluster does not say. */
export async function findInstallation(facts: Facts, hint?: string): Promise<Installation> {
  const valuesOf = (namespace: string) => facts.get(configMaps, { namespace, name: PULLGUARD });
  const found = await tryRead(findNamespace(facts));
  const guess = async () => {
    if (!hint) return PULLGUARD;
    const [hinted, usual] = await Promise.all([hint, PULLGUARD].map((each) => orNothing(valuesOf(each))));
    if (!hinted) return usual ? PULLGUARD : hint;
    // A release with a source has cluster-scoped objects. If there are none, this ConfigMap is a tenant's.
    return found === undefined && sourceOf(valuesIn(hinted).settings) ? PULLGUARD : hint;
  };
  const namespace = factOr(found, undefined) ?? (await guess());
  const [configMap, deployment] = await Promise.all([
    tryRead(valuesOf(namespace)),
    tryRead(facts.get(deployments, { namespace, name: PULLGUARD })),
  ]);
  const seen = factOr(configMap, undefined);
  const place = { namespace, release: releaseNameOf(seen), deployment: factOr(deployment, undefined) };
  if (!seen && typeof found !== 'string') {
    const whyUnknown = firstUnreadable(found, configMap)?.message;
    if (!whyUnknown) return { ...place, ...defaults(), state: 'absent', whyIdle: 'is not installed' };
    const why = `there is no telling where pullguard is: ${whyUnknown}`;
    return { ...place, ...withoutValues(why), state: 'unknown', whyUnknown };
  }
  const values = valuesIn(configMap);
  const elsewhere = `pullguard is installed in the namespace ${namespace}, so --namespace ${hint ?? ''} is ignored`;
  const warnings = hint && hint !== namespace ? [elsewhere, ...values.warnings] : values.warnings;
  return { ...place, ...stateOf(deployment), ...values, warnings };
}

export const releaseNameOf = (configMap: ConfigMap | undefined): string =>
  configMap?.metadata.labels?.['app.kubernetes.io/instance'] ?? PULLGUARD;

/** A rollback to the current revision puts back what is missing, and needs neither the chart nor the values. */
export function restoreRelease({ namespace, release }: Pick<Installation, 'namespace' | 'release'>): string {
  const helm = (verb: string) => sh`helm -n ${namespace} ${verb} ${release}`;
  return `${helm('rollback')} "$(${helm('status')} -o json | jq .version)"`;
}
