/** What may stand between a client and the API server: a gateway with a company's certificates, and proxies. */
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { pipeline } from 'node:stream';
import forge from 'node-forge';

const { pki } = forge;

function certify(commonName, issuer, extensions) {
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({
    type: 'pkcs1',
    format: 'pem',
  });
  const privateKey = pki.privateKeyFromPem(key);
  const certificate = pki.createCertificate();
  certificate.publicKey = pki.setRsaPublicKey(privateKey.n, privateKey.e);
  certificate.serialNumber = '01';
  certificate.validity = {
    notBefore: new Date(Date.now() - 60_000),
    notAfter: new Date(Date.now() + 3_600_000),
  };
  certificate.setSubject([{ name: 'commonName', value: commonName }]);
  certificate.setIssuer([{ name: 'commonName', value: issuer?.commonName ?? commonName }]);
  certificate.setExtensions(extensions);
  certificate.sign(issuer?.privateKey ?? privateKey, forge.md.sha256.create());
  return { commonName, privateKey, key, cert: pki.certificateToPem(certificate) };
}

export function companyCertificates(company) {
  const ca = [
    { name: 'basicConstraints', cA: true },
    { name: 'keyUsage', keyCertSign: true },
  ];
  const altNames = [
    { type: 7, ip: '127.0.0.1' },
    { type: 2, value: 'api.invalid' },
  ];
  const root = certify(`${company} root`, undefined, ca);
  const intermediate = certify(`${company} intermediate`, root, ca);
  return {
    root,
    intermediate,
    server: certify('api', intermediate, [{ name: 'subjectAltName', altNames }]),
    client: certify('admin', root, [{ name: 'extKeyUsage', clientAuth: true }]),
  };
}

/** Returns the address. */
async function listen(server) {
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

/** It gives the admin's token to whoever has a client certificate, or comes over plain HTTP. */
export class Gateway {
  /** How many more requests get a 429. */
  throttled = 0;
  /** The Authorization headers that came over plain HTTP. */
  unencrypted = [];
  #secure;
  #issuerReply;

  async start({ server, identity }, adminToken, certificates) {
    const agent = new https.Agent({ ca: identity.cert, keepAlive: true });
    const forward = (incoming, reply) => {
      if (this.throttled > 0) {
        this.throttled--;
        return reply.writeHead(429, { 'retry-after': '1' }).end();
      }
      const { method, socket, url } = incoming;
      if (url.startsWith('/issuer')) {
        return reply
          .writeHead(200, { 'content-type': 'application/json' })
          .end(JSON.stringify(this.#issuerReply));
      }
      const headers = { ...incoming.headersDistinct, host: new URL(server).host };
      if (!socket.encrypted) this.unencrypted.push(...(headers.authorization ?? []));
      // Node calls a resumed session authorized even if it never had a certificate.
      const trusted = !socket.encrypted || (socket.authorized && socket.getPeerX509Certificate());
      if (trusted) headers.authorization = `Bearer ${adminToken}`;
      const outgoing = https.request(server + url.replace(/^\/clusters\/lab/, ''), {
        agent,
        method,
        headers,
      });
      outgoing.on('response', (upstream) => {
        // The client may have gone meanwhile, and pipeline throws on a closed stream.
        if (reply.destroyed) return upstream.destroy();
        reply.writeHead(upstream.statusCode, upstream.headers).flushHeaders();
        return pipeline(upstream, reply, () => {});
      });
      return incoming.pipe(outgoing.on('error', () => reply.destroy()));
    };
    this.#secure = https.createServer({ requestCert: true, rejectUnauthorized: false }, forward);
    this.serve(certificates);
    this.address = await listen(this.#secure);
    this.plainAddress = await listen(http.createServer(forward));
  }

  /** Serves as an OpenID Connect issuer too, which renews any token into this one. Returns its URL. */
  issuerOf(idToken) {
    const issuer = `https://${this.address}/issuer`;
    this.#issuerReply = { token_endpoint: issuer, access_token: 'unused', id_token: idToken };
    return issuer;
  }

  /** As when it is restarted with other certificates. */
  serve({ root, intermediate, server }) {
    this.#secure.setSecureContext({ key: server.key, cert: server.cert + intermediate.cert, ca: root.cert });
    this.#secure.closeAllConnections();
  }
}

/** An HTTP proxy and a SOCKS5 proxy, which take every connection to one address, whatever it asks for. */
export async function proxiesTo(address) {
  const [host, port] = address.split(':');
  const tunnel = (client, greeting) => {
    client.write(greeting);
    pipeline(client, net.connect(port, host), client, () => {});
  };
  const socks = net.createServer((client) =>
    client.once('data', () => {
      client.write(Buffer.from([5, 0]));
      client.once('data', () => tunnel(client, Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])));
    }),
  );
  const connect = http.createServer().on('connect', (_, client) => tunnel(client, 'HTTP/1.1 200 OK\r\n\r\n'));
  return { http: await listen(connect), socks: await listen(socks) };
}
