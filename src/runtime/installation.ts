/** Whether pullguard is installed, where, and with which values. */
import { factOr, mapFact, tryRead, Unreadable, type Fact } from '../core/fact.ts';
import { PULLGUARD } from '../core/names.ts';
import type { ConfigMap, Deployment } from '../core/objects.ts';
import { sh, someOf } from '../core/text.ts';
import { installedValuesIn, parseValues } from '../core/values/parse.ts';
import type { Settings } from '../core/values/settings.ts';
import type { Facts } from './facts.ts';
import {
  clusterRoleBindings,
  configMaps,
  deployments,
  mutatingWebhooks,
  validatingWebhooks,
} from './resources.ts';

export const WEBHOOKS = [validatingWebhooks, mutatingWebhooks].map((resource) => ({
  resource,
  name: PULLGUARD,
}));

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
  /** What could not be read of the values, so that the settings may be wrong. */
  readonly notChecked: readonly string[];
  /** What the user should hear, though it changes no answer. */
  readonly warnings: readonly string[];
}

/**
 * Only what is cluster-scoped is believed. Any tenant can make a ConfigMap named pullguard, and its values would
 * choose the secret that `rotate` writes to.
 */
async function findNamespace(facts: Facts): Promise<Fact<string | undefined>> {
  const [webhooks, binding] = await Promise.all([
    tryRead(facts.get(validatingWebhooks, { name: PULLGUARD })),
    tryRead(facts.get(clusterRoleBindings, { name: PULLGUARD })),
  ]);
  return (
    factOr(webhooks, undefined)?.webhooks?.[0]?.clientConfig?.service?.namespace ??
    mapFact(binding, (found) => found?.subjects?.[0]?.namespace)
  );
}

function stateOf(
  isInstalled: Fact<boolean>,
  deployment: Fact<Deployment | undefined>,
): Pick<Installation, 'state' | 'whyUnknown' | 'whyIdle'> {
  if (isInstalled === false) return { state: 'absent', whyIdle: 'is not installed' };
  if (isInstalled instanceof Unreadable) return { state: 'unknown', whyUnknown: isInstalled.message };
  if (deployment instanceof Unreadable) return { state: 'unknown', whyUnknown: deployment.message };
  if (!deployment || deployment.spec?.replicas === 0) {
    return { state: 'switched off', whyIdle: 'is switched off' };
  }
  return { state: 'running', whyIdle: deployment.status?.readyReplicas ? undefined : 'has no ready replica' };
}

function valuesIn(
  configMap: Fact<ConfigMap | undefined>,
): Pick<Installation, 'settings' | 'notChecked' | 'warnings'> {
  const {
    settings,
    leftOut = [],
    unreadable = [],
  } = configMap && !(configMap instanceof Unreadable) ? installedValuesIn(configMap) : {};
  if (!settings) {
    const why = configMap instanceof Unreadable ? configMap.message : leftOut.at(-1)?.message;
    const notChecked = why
      ? [`the installed values, so the chart's defaults stand in (or pass --values): ${why}`]
      : [];
    return { settings: parseValues('', 'the defaults'), notChecked, warnings: [] };
  }
  const others = leftOut.filter(({ path }) => path[0] !== 'dependents');
  const ignored = others.filter(({ isUnknownKey }) => isUnknownKey).map(({ path }) => path.join('.'));
  return {
    settings,
    notChecked: [
      ...unreadable.map((name) => `the dependent ${name}, whose entry this release cannot read`),
      ...others.flatMap(({ isUnknownKey, message }) =>
        isUnknownKey ? [] : `an installed value: ${message}`,
      ),
    ],
    warnings:
      ignored.length > 0
        ? [`this release does not know the installed ${someOf(ignored, 5)}, and ignores it`]
        : [],
  };
}

/** `hint` is where the user says that it is. It counts only if the cluster does not say. */
export async function findInstallation(facts: Facts, hint?: string): Promise<Installation> {
  const found = await findNamespace(facts);
  const valuesOf = (namespace: string) => tryRead(facts.get(configMaps, { namespace, name: PULLGUARD }));
  const namespace =
    factOr(found, undefined) ??
    (factOr(await valuesOf(PULLGUARD), undefined) ? PULLGUARD : (hint ?? PULLGUARD));
  const [configMap, deployment] = await Promise.all([
    valuesOf(namespace),
    tryRead(facts.get(deployments, { namespace, name: PULLGUARD })),
  ]);

  const isInstalled = factOr(configMap, undefined) ? true : mapFact(found, Boolean);
  const noValues =
    isInstalled instanceof Unreadable
      ? new Unreadable(`there is no telling where pullguard is (${isInstalled.message})`)
      : new Unreadable(`ConfigMap ${namespace}/${PULLGUARD} does not exist`);
  const values = valuesIn(isInstalled === false ? undefined : (configMap ?? noValues));
  const isElsewhere = hint !== undefined && hint !== namespace;
  return {
    ...stateOf(isInstalled, deployment),
    ...values,
    namespace,
    release: releaseNameOf(factOr(configMap, undefined)),
    deployment: factOr(deployment, undefined),
    warnings: [
      ...(isElsewhere
        ? [`pullguard is installed in the namespace ${namespace}, so --namespace ${hint} is ignored`]
        : []),
      ...values.warnings,
    ],
  };
}

export const releaseNameOf = (configMap: ConfigMap | undefined): string =>
  configMap?.metadata.labels?.['app.kubernetes.io/instance'] ?? PULLGUARD;

/** A rollback to the current revision puts back what is missing, and needs neither the chart nor the values. */
export function restoreRelease({ namespace, release }: Pick<Installation, 'namespace' | 'release'>): string {
  const helm = (verb: string) => sh`helm -n ${namespace} ${verb} ${release}`;
  return `${helm('rollback')} "$(${helm('status')} -o json | jq .version)"`;
}
