// Reaches an HTTP server as OpenStack's Python clients would: through the environment's proxy, with the system's CAs.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createSecureContext, rootCertificates } from 'node:tls';
import ipaddr from 'ipaddr.js';
import { type Dispatcher, Pool, ProxyAgent } from 'undici';
import { isLoopback } from './ports.ts';

/** Debian's, Red Hat's and SUSE's. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
];

export interface Connecting {
  rejectUnauthorized: boolean;
  timeout: number;
  /** In PEM. Unset, the system's authorities are trusted. */
  ca?: string | string[];
  cert?: string;
  key?: string;
}

export function dispatcherFor(url: URL, connecting: Connecting, options: Pool.Options): Dispatcher {
  const { rejectUnauthorized, timeout, cert, key } = connecting;
  const verifies = url.protocol === 'https:' && rejectUnauthorized;
  const ca = verifies ? (connecting.ca ?? systemAuthorities(process.env)) : undefined;
  // Made once, since a bundle takes tens of milliseconds to parse.
  const connect = { rejectUnauthorized, timeout, secureContext: createSecureContext({ ca, cert, key }) };
  const proxy = proxyFor(url, process.env);
  if (!proxy) return new Pool(url.origin, { ...options, connect });
  return new ProxyAgent({ ...options, uri: proxy, requestTls: connect, proxyTunnel: false });
}

/** The certificates in a bundle, or in a directory of them. */
export function readAuthorities(path: string): string[] {
  const files = statSync(path).isDirectory() ? readdirSync(path).map((name) => join(path, name)) : [path];
  return files
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .map((file) => readFileSync(file, 'utf8'));
}

function systemAuthorities(env: NodeJS.ProcessEnv): string[] {
  const named = [env.REQUESTS_CA_BUNDLE, env.CURL_CA_BUNDLE, env.SSL_CERT_FILE, env.NODE_EXTRA_CA_CERTS];
  const paths = [...named, ...SYSTEM_BUNDLES].filter((path) => path !== undefined).filter(existsSync);
  return [...rootCertificates, ...paths.flatMap(readAuthorities)];
}

export function proxyFor(url: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string): string | undefined => env[name] || env[name.toUpperCase()];
  const proxy = variable(url.protocol === 'https:' ? 'https_proxy' : 'http_proxy');
  const host = url.hostname.replace(/[[\]]/g, '');
  const exempt = (variable('no_proxy') ?? '').toLowerCase().split(/[\s,]+/);
  if (!proxy || isLoopback(host) || exempt.some((entry) => covers(entry, host) || covers(entry, url.host))) {
    return undefined;
  }
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

/** An entry of no_proxy is `*`, a name with its subdomains, an address or a network. undici's own reader lacks networks. */
function covers(entry: string, host: string): boolean {
  if (ipaddr.isValidCIDR(entry) && ipaddr.isValid(host)) {
    const address = ipaddr.parse(host);
    const network = ipaddr.parseCIDR(entry);
    return address.kind() === network[0].kind() && address.match(network);
  }
  const name = entry.replace(/^\*?\./, '');
  return entry === '*' || (name !== '' && (host === name || host.endsWith(`.${name}`)));
}
