/** Stands in for kube-proxy. */
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Takes each new connection to the next backend that accepts it. Returns how to stop. */
export async function proxyTo(front: Address, backends: () => readonly Address[]): Promise<() => void> {
  const sockets = new Set<Socket>();
  let turn = 0;

  function forward(client: Socket, [backend, ...others]: readonly Address[]): void {
    if (!backend) return void client.destroy();
    const upstream = connect({ ...backend, noDelay: true });
    upstream.once('error', () => forward(client, others));
    upstream.once('connect', () => {
      upstream.removeAllListeners('error').on('error', () => client.destroy());
      client.on('close', () => upstream.destroy());
      client.pipe(upstream).pipe(client);
    });
  }

  const server = createServer({ noDelay: true }, (client) => {
    sockets.add(client.on('error', () => client.destroy()).on('close', () => sockets.delete(client)));
    const all = backends();
    const first = turn++ % (all.length || 1);
    forward(client, [...all.slice(first), ...all.slice(0, first)]);
  });
  await once(server.listen(front), 'listening');
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}
