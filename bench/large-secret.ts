/** A pull secret of hundreds of kilobytes, with 200 dependents. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { must } from '../lab/admin.ts';
import { Lab } from '../lab/lab.ts';
import { authFile, globalSecret } from '../lab/objects.ts';
import { until } from '../lab/processes.ts';
import { assertFresh, dataOf, floor, growTo, pullguard, VALUES } from './contestants.ts';
import { memoryOf, nextLogins, printHeader, printRow, show, times } from './measure.ts';

const DEPENDENTS = 200;

function secretOf(bytes: number) {
  const entry = (index: number) => [[`r${index}.example.com`, `user:${'p'.repeat(760)}`] as const];
  const each = authFile(Object.fromEntries(entry(100))).length - '{"auths":{}'.length;
  return dataOf(
    globalSecret({ ...nextLogins(), ...Object.fromEntries(times(Math.floor((bytes - 2700) / each), entry)) }),
  );
}

export async function largeSecret(dir: string): Promise<void> {
  printHeader(
    'secret',
    'the write returns',
    'every copy is written',
    'floor',
    'peak memory',
    'at a start',
    '`dependent-failing`',
  );
  for (const [size, bytes] of Object.entries({ '200 KB': 200_000, '700 KiB': 700 * 1024 })) {
    const lab = await Lab.start({ dir });
    await lab.install(VALUES);
    const [ours, least] = [pullguard(lab), await floor(lab)];
    await growTo(DEPENDENTS, lab);
    const peak = () => `${show(Math.max(...ours.pids().map((pid) => memoryOf(pid, 'VmHWM'))))} MiB`;
    const log = () => readFileSync(lab.logFile, 'utf8');

    /** Asks for metadata alone, so that looking does not slow what it looks at. */
    const versions = async () => {
      const accept = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
      const path = '/api/v1/secrets?fieldSelector=metadata.name=regcred&resourceVersion=0';
      const { items } = must(
        await lab.admin.send<{ items: { metadata: { resourceVersion: string } }[] }>('GET', path, undefined, {
          accept,
        }),
      );
      return items.map(({ metadata }) => metadata.resourceVersion);
    };
    const rotate = async () => {
      const [data, old, started] = [secretOf(bytes), new Set(await versions()), performance.now()];
      must(await lab.admin.patch(globalSecret(), { data }));
      const returned = performance.now() - started;
      await until(
        'the copies',
        async () => (await versions()).every((version) => !old.has(version)) || sleep(200, false),
        180_000,
      );
      return { data, returned, converged: performance.now() - started };
    };

    // The first rotation only makes the copies large.
    await rotate();
    await least.rotate(secretOf(bytes), DEPENDENTS);
    await ours.restart();
    const atStart = peak();
    const { data, returned, converged } = await rotate();
    await sleep(5000);
    const highest = peak();
    await assertFresh(ours, data, lab);
    const seconds = (ms: number) => `${show(ms / 1000)} s`;
    const failing = log().split('"action":"dependent-failing"').length - 1;
    printRow(
      size,
      seconds(returned),
      seconds(converged),
      seconds(await least.rotate(secretOf(bytes), DEPENDENTS)),
      highest,
      atStart,
      `${failing}`,
    );
    await Promise.all([least.stop(), lab.stop()]);
  }
}
