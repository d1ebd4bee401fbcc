import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

const NETWORKS = 253;
const CLAIM_PORT = 9443;

export interface Network {
  /** The first two octets. */
  readonly prefix: string;
  release(): void;
}

/** A /16 of loopback that no other lab has. The claim is a listening socket, so it ends with this process. */
export async function claimNetwork(first = randomInt(NETWORKS)): Promise<Network> {
  for (let tried = 0; tried < NETWORKS; tried++) {
    const prefix = `127.${2 + ((first + tried) % NETWORKS)}`;
    const claim = createServer().listen(CLAIM_PORT, `${prefix}.255.254`).unref();
    const isOurs = await once(claim, 'listening').then(
      () => true,
      () => false,
    );
    if (isOurs) return { prefix, release: () => void claim.close() };
  }
  throw new Error(
    `no loopback network is free; is something listening on port ${CLAIM_PORT} of every address?`,
  );
}
