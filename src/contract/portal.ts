import ipaddr from 'ipaddr.js';

const ISCSI_PORT = 3260;
const BRACKETED = /^\[(.+)\](?::(\d+))?$/;
const NAME_OR_IPV4 = /^([^:]+)(?::(\d+))?$/;

/** One spelling for each iSCSI portal: `host:port`, lower case, IPv6 compressed and in brackets, no group tag. */
export function canonicalPortal(text: string): string | undefined {
  const bare = text
    .trim()
    .toLowerCase()
    .replace(/,-?\d+$/, '');
  const { host, port } = splitPortal(bare);
  if (port < 1 || port > 65535) return undefined;
  if (host.includes(':')) {
    if (!ipaddr.IPv6.isValid(host)) return undefined;
    const address = ipaddr.process(host.replace(/%.*/, ''));
    return `${address.kind() === 'ipv6' ? `[${address}]` : address}:${port}`;
  }
  if (/^[\d.]+$/.test(host)) {
    // Zero-padded octets are how array consoles print decimal, not octal.
    const decimal = host.replace(/\b0+(?=\d)/g, '');
    return ipaddr.IPv4.isValidFourPartDecimal(decimal) ? `${decimal}:${port}` : undefined;
  }
  return /^[0-9a-z][0-9a-z._-]*$/.test(host) ? `${host.replace(/\.$/, '')}:${port}` : undefined;
}

function splitPortal(text: string): { host: string; port: number } {
  const match = BRACKETED.exec(text) ?? NAME_OR_IPV4.exec(text);
  if (match) return { host: match[1] ?? '', port: Number(match[2] ?? ISCSI_PORT) };
  // Cinder's PowerMax driver appends `:3260` to an IPv6 address without adding brackets.
  const [, host = '', port] = /^(.+):(\d{4,5})$/.exec(text) ?? [];
  return ipaddr.IPv6.isValid(host) ? { host, port: Number(port) } : { host: text, port: ISCSI_PORT };
}
