/** What `rotate`, `trace` and `explain` start from: the values that are installed, and the source that they name. */
import type { Ref } from '../core/names.ts';
import { sourceOf, type Settings } from '../core/settings.ts';
import { VALUES_CONFIG_MAP } from '../input/values.ts';
import type { ClusterChoice } from '../kubernetes/kubeconfig.ts';
import { tryRead } from '../runtime/facts.ts';
import { configMaps } from '../runtime/resources.ts';
import { settingsFor, withInstallation, type Installation } from './installation.ts';

export interface SessionOptions extends ClusterChoice {
  readonly namespace?: string;
  readonly values?: string;
}

export interface Session extends Installation {
  readonly settings: Settings;
  readonly source: Ref;
  readonly isInstalled: boolean;
  /** What could not be read, and what stands in for it. */
  readonly notChecked: readonly string[];
}

export const withSession = <T>(options: SessionOptions, use: (session: Session) => Promise<T>): Promise<T> =>
  withInstallation(options, async (installation) => {
    const { facts, namespace } = installation;
    const { settings, notChecked } = await settingsFor(options.values, installation);
    const source = sourceOf(settings);
    if (!source) throw new Error('the values name no source: with openshift: false, set pullSecret.source');
    const values = await tryRead(facts.get(configMaps, { namespace, name: VALUES_CONFIG_MAP.name }));
    return use({ ...installation, settings, source, notChecked, isInstalled: values !== undefined });
  });
