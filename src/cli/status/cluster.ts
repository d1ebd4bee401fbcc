/** The sections that are about the answer itself: which cluster it is for, and what it leaves out. */
import { factOr, Unreadable } from '../../core/fact.ts';
import { releaseIn } from '../../core/platform.ts';
import { tryRead } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { machineOSConfigs, provisionings, type Resource } from '../../runtime/resources.ts';
import type { StatusRow, StatusSection } from '../../runtime/status.ts';
import type { Installation } from '../installation.ts';

export const clusterStatus = ({ api, connection }: Installation): StatusSection => ({
  key: 'cluster',
  title: 'Cluster',
  async read({ settings, facts }) {
    const platform = settings.openshift ? await readPlatform(settings, facts) : undefined;
    const version = platform && releaseIn(platform).version;
    const kubernetesVersion = factOr(await tryRead(api.serverVersion()), undefined);
    const { server } = connection;
    const state = version ?? kubernetesVersion ?? '';
    return { rows: [{ health: 'ok', state, name: server }], json: { server, version, kubernetesVersion } };
  },
});

export const scopeStatus = (unreadValues: readonly string[]): StatusSection => ({
  key: 'switchedOff',
  title: 'Not looked at',
  async read({ settings, facts, readState }) {
    const state = await tryRead(readState());
    const unread = [
      ...unreadValues,
      ...(state instanceof Unreadable ? [`secret pullguard-state: ${state.message}`] : []),
    ];

    const features: [value: string, enabled: boolean, Resource][] = [
      ['bareMetal.enabled', settings.bareMetal.enabled, provisionings],
      ['machineOSConfig.enabled', settings.machineOSConfig.enabled, machineOSConfigs],
    ];
    const switchedOff: StatusRow[] = [];
    for (const [value, enabled, resource] of settings.openshift ? features : []) {
      if (enabled || (await facts.list({ resource })).length === 0) continue;
      switchedOff.push({
        health: 'note',
        state: 'off',
        name: value,
        detail: `it is false, and this cluster has a ${resource.kind}`,
      });
    }
    return {
      rows: [
        ...unread.map((name): StatusRow => ({ health: 'unknown', state: 'unknown', name })),
        ...switchedOff,
      ],
      json: switchedOff.map(({ name }) => name),
    };
  },
});
