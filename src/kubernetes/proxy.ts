import { BlockList, isIP } from 'node:net';

const LOOPBACK = ['127.0.0.0/8', '::1/128'];

function isInRange(address: string, range: string): boolean {
  const [, network = '', bits] = /^(.*)\/(\d+)$/.exec(range) ?? [];
  const version = isIP(address);
  if (!version || isIP(network) !== version || Number(bits) > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const subnets = new BlockList();
  subnets.addSubnet(network, Number(bits), family);
  return subnets.check(address, family);
}

/**
 * Options for undici's EnvHttpProxyAgent that make it choose as kubectl does. Left alone, it would proxy loopback,
 * use HTTP_PROXY for HTTPS, and ignore the address ranges in NO_PROXY.
 */
export function proxyOptions(server: URL, proxyUrl: string | undefined, env: NodeJS.ProcessEnv) {
  const through = (proxy: string, noProxy = '') => {
    // With either SOCKS scheme, the proxy resolves the name.
    const url = proxy && !proxy.includes('://') ? `http://${proxy}` : proxy.replace(/^socks5h:/, 'socks5:');
    return { httpProxy: url, httpsProxy: url, noProxy };
  };
  if (proxyUrl) return through(proxyUrl);

  const variable = (name: string) => [env[name.toUpperCase()], env[name]].find(Boolean) ?? '';
  const noProxy = variable('no_proxy');
  const host = server.hostname.replace(/^\[|\]$/g, '');
  const ranges = [...LOOPBACK, ...noProxy.split(/[\s,]+/)];
  const isDirect = host === 'localhost' || ranges.some((range) => isInRange(host, range));
  return isDirect ? through('') : through(variable(server.protocol.replace(':', '_proxy')), noProxy);
}
