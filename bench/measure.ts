import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:tls';
import type { Logins } from '../lab/objects.ts';

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export const times = <T>(count: number, build: (index: number) => T | T[]): T[] =>
  [...Array(count).keys()].flatMap(build);

export const median = (values: readonly number[]): number =>
  [...values].sort((a, b) => a - b)[values.length >> 1] ?? NaN;

/** In MiB: resident now, or at its peak. */
export const memoryOf = (pid: number | undefined, field: 'VmRSS' | 'VmHWM' = 'VmRSS'): number =>
  Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid ?? 0}/status`, 'utf8'))?.[1]) /
  1024;

/** The median time of three runs, and the most memory that any was seen to have. */
export async function measureProgram(
  program: string,
  args: readonly string[],
): Promise<{ ms: number; mib: number }> {
  const results = [];
  let mib = 0;
  for (let run = 0; run < 3; run++) {
    const started = performance.now();
    const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'inherit'] });
    // A process that has just ended has no memory left to report.
    const sampler = setInterval(() => (mib = Math.max(mib, memoryOf(child.pid, 'VmHWM') || 0)), 20);
    const [code] = (await once(child, 'exit')) as [number];
    clearInterval(sampler);
    if (code > 1) throw new Error(`${args.join(' ')} could not run`);
    results.push(performance.now() - started);
  }
  return { ms: median(results), mib };
}

/** The processor time that a process has had, in ms. Linux counts it in hundredths of a second. */
export function cpuOf(pid: number | undefined): number {
  const [user, system] = readFileSync(`/proc/${pid ?? 0}/stat`, 'utf8')
    .split(' ')
    .slice(13, 15);
  return (Number(user) + Number(system)) * 10;
}

export const show = (value: number): string =>
  value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });

export const printRow = (...cells: string[]): void => console.log(`| ${cells.join(' | ')} |`);

export function printHeader(...cells: string[]): void {
  console.log();
  printRow(...cells);
  printRow(...cells.map(() => '---'));
}

let serial = 0;

/** Four registries with long tokens, about the 2.7 KB of a real pull secret, and new every time. */
export const nextLogins = (): Logins => ({
  'cloud.openshift.com': `telemetry:${'t'.repeat(120)}`,
  'quay.io': `release:${'q'.repeat(120)}`,
  'registry.connect.redhat.com': `content:${'c'.repeat(780)}`,
  'registry.redhat.io': `content:${'r'.repeat(780)}${++serial}`,
});

export interface Target {
  readonly host: string;
  readonly port: number;
  readonly path: string;
  readonly ca: string;
  readonly servername?: string;
}

/** On bare sockets: an HTTP client would take more of two cores than the servers do. */
export async function reviewsPerSecond(
  { path, ...address }: Target,
  review: object,
  ms: number,
): Promise<number> {
  const body = JSON.stringify(review);
  const request = Buffer.from(
    `POST ${path} HTTP/1.1\r\nhost: bench\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n\r\n${body}`,
  );
  const sockets = Array.from({ length: 16 }, () => connect({ ...address }).setNoDelay());
  await Promise.all(sockets.map((socket) => once(socket, 'secureConnect')));
  const end = performance.now() + ms;
  let answered = 0;
  const run = (socket: (typeof sockets)[number]) =>
    new Promise((resolve, reject) => {
      let reply = '';
      socket.on('error', reject).on('close', resolve).write(request);
      socket.on('data', (chunk: Buffer) => {
        reply += chunk.toString('latin1');
        if (!reply.endsWith('}')) return;
        if (!reply.includes('"allowed":true') || reply.includes('"warnings":["')) {
          socket.destroy(new Error(`not plainly admitted: ${reply}`));
        }
        reply = '';
        answered++;
        if (performance.now() < end) socket.write(request);
        else socket.destroy();
      });
    });
  await Promise.all(sockets.map(run));
  return (answered * 1000) / ms;
}
