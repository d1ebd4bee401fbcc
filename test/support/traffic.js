import { machineOSConfig } from './fixtures.js';

/** Sends writes that only a working webhook denies, until the returned function is called. That gives the misses. */
export function underLoad(cluster, writers = 3) {
  const config = machineOSConfig('load', 'registry.example.com/os:1', 'absent');
  const misses = [];
  let [running, total] = [true, 0];
  const loops = Array.from({ length: writers }, async () => {
    while (running || total < 50) {
      const { status, message } = await cluster.admin.create(config);
      total++;
      if (status !== 403) misses.push(`${status} ${message}`);
    }
  });
  return async () => {
    running = false;
    await Promise.all(loops);
    return misses;
  };
}
